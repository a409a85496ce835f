"""Times the studio in Chromium, from a stroke to the frame that shows its picture.

    python -m filit_jax.tools.benchmark_studio [MODEL]

It needs the `dev` extra, and `chromium` on PATH.
"""

import argparse
import subprocess
import sys

import numpy as np
from playwright.sync_api import sync_playwright

from .browser import launch

_WATCH = """() => {
  const picture = document.getElementById("picture");
  window.taken = new Promise((resolve) => addEventListener("pointerdown", ({ timeStamp }) => {
    new MutationObserver((_, observer) => {
      if (picture.ariaBusy === "true") return;
      observer.disconnect();
      requestAnimationFrame(() => resolve(performance.now() - timeStamp));
    }).observe(picture, { attributeFilter: ["aria-busy"] });
  }, { once: true, capture: true }));
}"""


def main() -> None:
    """Prints the median and the 90th percentile."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="outdoors")
    parser.add_argument("--strokes", type=int, default=50)
    options = parser.parse_args()
    command = [sys.executable, "-m", "filit_jax.cli", "paint", options.model, "--port", "0"]
    random, times = np.random.default_rng(0), []
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            assert server.stdout
            page = launch(playwright).new_page()
            page.goto(server.stdout.readline().split()[2])
            page.wait_for_selector("#variations button:last-child[title]")
            for _ in range(options.strokes):
                page.keyboard.press(str(random.integers(1, 10)))
                page.evaluate(_WATCH)
                x, y = random.uniform(20, 300, 2)
                page.click("#overlay", position={"x": x, "y": y})
                times.append(page.evaluate("window.taken"))
        finally:
            server.terminate()
    middle, high = np.percentile(times, [50, 90])
    print(f"{len(times)} strokes: median {middle:.0f} ms, 90th percentile {high:.0f} ms")


if __name__ == "__main__":
    main()
