"""Trace validation: logs of the real executors, checked by the core and by TLC."""
