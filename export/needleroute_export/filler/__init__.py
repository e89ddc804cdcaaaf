"""The argument filler in Flax: the network, its training data, training and export."""
