"""Pre-training a base, and learning classes on top of it."""
