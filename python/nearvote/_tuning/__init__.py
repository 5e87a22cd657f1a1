"""Choosing k and the weights on held-out rows."""
