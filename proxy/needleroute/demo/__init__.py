"""A tour of the real proxy, in front of small servers that work in a temporary folder."""
