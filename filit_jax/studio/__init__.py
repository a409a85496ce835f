"""The page in which people paint and teach, and its local server."""
