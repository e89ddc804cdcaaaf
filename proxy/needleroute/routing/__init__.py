"""Searching and deciding: the library behind the proxy and the CLI."""
