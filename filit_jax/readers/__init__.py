"""Users' files to a `Dataset`: one module for each format, over shared masks and class lists."""
