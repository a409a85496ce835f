import numpy as np
import pytest

import filit_jax
from filit_jax.errors import FilitError
from filit_jax.sheets import save_png


def test_label_maps_are_read_into_a_models_rows_by_name(base_file, tmp_path):
    save_png(tmp_path / "maps/day/a.png", np.uint8([[9, 0], [200, 3]]))
    save_png(tmp_path / "maps/b.png", np.uint8([[3]]))
    names = tmp_path / "names.txt"
    names.write_text("9 unlabelled\n0 Brick\n200 grass\n3 sky\n7 lava\n")
    maps = filit_jax.read_label_maps(tmp_path / "maps", base_file, classes=names)
    assert {name: rows.tolist() for name, rows in maps.items()} == {
        "b": [[1]],
        "day/a": [[0, 3], [2, 1]],
    }
    save_png(tmp_path / "maps/c.png", np.uint8([[7]]))
    with pytest.raises(FilitError, match=r"c\.png: the model has no class 'lava'"):
        filit_jax.read_label_maps(tmp_path / "maps", base_file, classes=names)


def test_the_shipped_layouts_are_read_by_their_name():
    maps = filit_jax.read_label_maps("street-layouts", "starter")
    assert len(maps) == 4
    assert filit_jax.load("starter").classes[maps["high-street"][-1, 171]] == "road"
