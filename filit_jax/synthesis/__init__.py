"""What `filit generate` does beyond one map: folders, placing objects, and data sets."""
