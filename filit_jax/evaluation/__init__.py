"""Scores of pictures against photos. They take a function that draws, not a model."""
