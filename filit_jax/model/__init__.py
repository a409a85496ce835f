"""A trained model: its classes, its weights, its pictures and its file."""
