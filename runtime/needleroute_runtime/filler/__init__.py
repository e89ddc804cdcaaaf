"""The shipped argument filler at serving time: it points at values in the request."""
