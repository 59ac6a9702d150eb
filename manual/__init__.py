"""Writes the manual's pages that come from the code: `python -m manual`."""
