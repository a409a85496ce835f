"""What we add to the paper. The `paper` and `mini` presets run none of it."""
