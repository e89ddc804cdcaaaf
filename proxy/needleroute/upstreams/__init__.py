"""The servers behind the proxy: starting, speaking to and supervising them."""
