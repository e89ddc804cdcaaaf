"""`needleroute benchmark`: accuracy, trust and latency on labelled requests."""
