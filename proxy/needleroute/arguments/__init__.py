"""Writes the arguments of a call locally, or declines."""
