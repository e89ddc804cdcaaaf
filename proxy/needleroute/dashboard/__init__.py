"""A page on loopback that shows savings, latency and health."""
