"""A scripted provider on loopback, and the demo and benchmark that run against it."""
