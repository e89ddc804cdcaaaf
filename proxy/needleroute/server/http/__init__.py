"""Streamable HTTP for many clients, in both eras."""
