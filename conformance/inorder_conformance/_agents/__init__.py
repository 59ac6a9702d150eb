"""Audit an unmodified coding agent by being its model."""
