"""The judge's world: real files, a real HTTP server, and evidence of when tools ran."""
