"""Scores of a model's pictures against photos."""
