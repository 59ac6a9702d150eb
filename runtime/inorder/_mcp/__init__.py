"""The MCP server: shell and file tools over one workspace."""
