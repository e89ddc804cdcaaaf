"""The MCP server that clients see, over stdio and HTTP."""
