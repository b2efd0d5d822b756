"""The read-only tool for agents, over MCP."""
