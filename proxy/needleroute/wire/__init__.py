"""JSON-RPC and MCP as plain dicts, shared by the client-facing and the server-facing side.

The SDK's typed layer drops fields that it does not know, and importing any part of the SDK takes
longer than all the rest of start-up, so nothing here imports it.
"""
