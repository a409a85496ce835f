"""Real photos, for the studio."""

from filit_jax.synthesis.photos import draw_onto, label_photo

__all__ = ["draw_onto", "label_photo"]
