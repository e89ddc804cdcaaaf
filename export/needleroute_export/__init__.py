"""Flax models, weight loading, conversion, quantisation, training and the JAX backend."""
