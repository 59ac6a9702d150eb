"""An agent loop on the executor, with run-ahead, macro commit and reviewed chunks."""
