"""FILIT and the systems that the paper compares it with, each as a `training.method.Method`."""
