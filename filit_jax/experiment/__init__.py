"""Whole protocols: a base, then tasks."""
