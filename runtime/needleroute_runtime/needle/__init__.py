"""Needle at serving time: its prompt, its tokenizer and constrained decoding."""
