"""The two-choice study of the supplement's Table S4: makes a page for raters, and tallies answers.

    python -m filit_jax.tools.study make FIRST SECOND --maps MAPS --out page.html --key key.json
    python -m filit_jax.tools.study tally key.json ANSWERS...

FIRST and SECOND are folders of two methods' pictures under the same names, and MAPS holds their
coloured label maps. Send raters the page and keep the key, which alone says which picture is whose.
"""

import argparse
import base64
import json
import random
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from scipy import stats

from filit_jax.cli.reporting import reported
from filit_jax.errors import FilitError
from filit_jax.files import local_path, real_path, write_atomically, write_json
from filit_jax.outputs import FileKind, Outputs
from filit_jax.readers.images import read_photo
from filit_jax.readers.tree import File
from filit_jax.sheets import encode_png

_RESAMPLES = 2000


def _is_page(path: Path) -> bool:
    """Whether a file begins as the template does, up to its first field."""
    start = Path(__file__).with_name("study.html").read_bytes().partition(b"{{")[0]
    with path.open("rb") as file:
        return file.read(len(start)) == start


_PAGE = FileKind("a study's page", _is_page)


def _names(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*.png")}


def _address(folder: Path, name: str) -> str:
    # Encoded afresh, since a file's metadata could give its method away.
    content = encode_png(read_photo(File(folder, name)))
    return "data:image/png;base64," + base64.b64encode(content).decode()


def make(first: Path, second: Path, maps: Path | None, count: int) -> tuple[str, dict[str, Any]]:
    """Returns a page of up to `count` pairs, and its key."""
    names = sorted(
        set.intersection(*(_names(folder) for folder in (first, second, maps) if folder))
    )
    if not names or count < 1:
        raise FilitError(
            "There is nothing to compare: the folders need PNG files of the same names."
        )
    # Not from a seed, or anyone could work the key out.
    chance = random.SystemRandom()
    names = chance.sample(names, min(count, len(names)))
    places = chance.sample([n % 2 for n in range(len(names))], len(names))
    items = [
        {
            "map": maps and _address(maps, name),
            "pictures": [
                _address(f, name) for f in ((second, first) if place else (first, second))
            ],
        }
        for name, place in zip(names, places, strict=True)
    ]
    key = {
        "study": secrets.token_hex(8),
        "methods": [str(first), str(second)],
        "names": names,
        "first": places,
    }
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text(), autoescape=True)
    return template.render(study=key["study"], items=items), key


def _preferences(key: dict[str, Any], paths: Sequence[Path]) -> np.ndarray:
    """Returns bool [raters, pairs], true where the first method was chosen."""
    by_rater = {}
    for path in paths:
        try:
            answers = json.loads(path.read_bytes())
            if answers["study"] != key["study"]:
                raise FilitError(f"{path}: answers to another study than this key's.")
            if len(answers["choices"]) != len(key["first"]) or set(answers["choices"]) - {0, 1}:
                raise ValueError("it needs a 0 or a 1 for each pair")
            # A browser can save one rater's file twice.
            by_rater[answers["rater"]] = np.equal(answers["choices"], key["first"])
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise FilitError(f"{path}: not a file of answers ({error}).") from error
    return np.array(list(by_rater.values()))


def tally(key: dict[str, Any], paths: Sequence[Path]) -> dict[str, Any]:
    """Returns the share of answers for the first method, and its 95% interval.

    Answers of one rater, or to one pair, are not independent. So the interval covers both Wilson's
    and that from resampling raters and pairs.
    """
    wins, chance = _preferences(key, paths), np.random.default_rng(0)
    resampled = [
        wins[np.ix_(*(chance.integers(n, size=n) for n in wins.shape))].mean()
        for _ in range(_RESAMPLES)
    ]
    wilson = stats.binomtest(int(wins.sum()), wins.size).proportion_ci(method="wilson")
    low, high = np.quantile(resampled, [0.025, 0.975])
    return {
        "preference": wins.mean(),
        "interval": (min(low, wilson.low), max(high, wilson.high)),
        "raters": len(wins),
        "pairs": wins.shape[1],
    }


def main() -> None:
    """Runs `make` or `tally`."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    making, tallying = commands.add_parser("make"), commands.add_parser("tally")
    making.add_argument("folders", type=local_path, nargs=2)
    making.add_argument("--maps", type=local_path)
    making.add_argument("--count", type=int, default=50, help="pairs on the page")
    making.add_argument("--out", type=local_path, required=True)
    making.add_argument("--key", type=local_path, required=True)
    making.add_argument("--force", action="store_true", help="replace a file of another kind")
    tallying.add_argument("key", type=local_path)
    tallying.add_argument("answers", type=local_path, nargs="+")
    with reported():
        options = parser.parse_args()
        if options.command == "make":
            if options.key.exists():
                raise FilitError(f"{options.key}: exists, and another study's answers may need it.")
            if real_path(options.out) == real_path(options.key):
                raise FilitError(f"{options.out}: the page and the key need two names.")
            outputs = Outputs(*options.folders, options.maps, force=options.force)
            page_path, key_path = (outputs.file(p, _PAGE) for p in (options.out, options.key))
            page, key = make(options.folders[0], options.folders[1], options.maps, options.count)
            write_json(key_path, key)
            write_atomically(page_path, page.encode())
            print(f"Wrote {options.out}. Keep {options.key} from the raters.")
            return
        key = json.loads(options.key.read_bytes())
        found = tally(key, options.answers)
        print(
            "{} was preferred to {} in {:.1%} of answers (95% interval {:.1%} to {:.1%}), ".format(
                *key["methods"], found["preference"], *found["interval"]
            )
            + f"from {found['raters']} raters and {found['pairs']} pairs."
        )


if __name__ == "__main__":
    main()
