"""Renderings of a `Report`. Each module has a `render`, and escapes what a runtime wrote."""
