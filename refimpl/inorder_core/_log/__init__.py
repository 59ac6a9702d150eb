"""The versioned JSON-lines log of the controller's steps. `docs/reference/formats.md` has the format."""
