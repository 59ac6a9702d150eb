"""Renderings of a `Report`. Each keeps what a runtime wrote as text."""
