"""Photos and label maps: reading them, and turning them into batches."""
