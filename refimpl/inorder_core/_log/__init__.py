"""The versioned JSON-lines log of the controller's steps. `docs/logs.md` has the format."""
