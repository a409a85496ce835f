"""The systems that the paper compares FILIT with. docs/baselines.md describes them."""
