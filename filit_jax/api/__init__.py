"""`train`, `learn` and `evaluate`: from a config to the typed values that the code below takes."""
