"""The ways in: the Python API, the config, the built-in turn, delegation and MCP."""
