"""Needle in Flax: the network, its checkpoints, export and fine-tuning."""
