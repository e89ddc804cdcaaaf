"""Finds the servers of MCP clients, imports them, and switches the clients over."""
