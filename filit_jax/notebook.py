"""Pictures and progress inside a notebook."""

import html
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from filit_jax.sheets import colour_labels, contact_sheet


def in_notebook() -> bool:
    """Whether a Jupyter or Colab kernel runs this process."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


def live_output() -> Callable[[Any], None]:
    """Returns a function that shows a value in the running cell, in place of the one before."""
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    handle.display({"text/plain": ""}, raw=True)
    return handle.update


def progress_html(title: str, done: int, total: int, note: str) -> Any:
    """Returns a bar that needs no widget extension."""
    from IPython.display import HTML

    text = html.escape(f"{title} {done}/{total} {note}")
    return HTML(f'<progress value="{done}" max="{total}"></progress> {text}')


def show(*pictures: Any, caption: str = "", height: int = 192) -> Image.Image:
    """Lays uint8 [H, W, 3] pictures and integer [H, W] label maps side by side.

    A notebook displays the result when it ends a cell. Elsewhere, call its `save` or `show`.
    """
    tiles = [colour_labels(p) if p.ndim == 2 else p for p in map(np.asarray, pictures)]
    return Image.fromarray(contact_sheet([(caption, tiles)], height))
