"""The tools of MCP servers: how a server is named, the link to it, and its tools for the gate."""
