"""The versioned JSON-lines log of the controller's steps. See `docs/reference/formats.md`."""
