"""Whole protocols: a base, then tasks, for each variant; their scores and their report."""
