"""Audit an agent runtime against the serial promise."""
