"""The report of an experiment: one HTML file, and its numbers as JSON."""
