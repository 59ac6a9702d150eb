"""The same machine: TLC's graphs of `Core.tla`, walked beside the Python core."""
