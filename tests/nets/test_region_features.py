import numpy as np
from scipy import interpolate, signal

from filit_jax.nets import Ops, region_features

RANDOM = np.random.default_rng(0)


def looked_up(entries, table):
    return (table[np.asarray(entries.indices)] * entries.weights).sum(0)


def test_a_place_interpolates_its_grid_bilinearly():
    positions = RANDOM.uniform(-0.99, 0.99, (2, 4, 6, 2)).astype(np.float32)
    grid = RANDOM.standard_normal((5, 5))
    expected = interpolate.interpn([np.linspace(-1, 1, 5)] * 2, grid, positions)
    ours = looked_up(region_features.place(positions), grid.ravel())
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_an_edge_entry_tells_which_sides_have_another_class():
    labels = np.array([[[1, 1, 1], [1, 2, 2], [1, 2, 2]]])
    above, left, right, below = 1, 2, 4, 8
    expected = [[0, below, below], [right, above + left, above], [right, left, 0]]
    np.testing.assert_array_equal(region_features.edges(labels).indices[0, 0], expected)


def test_textures_are_white_noise_stripes_of_four_orientations_and_straight_lines():
    noise = RANDOM.standard_normal((1, 128, 128, 1), np.float32)
    white, *stripes, rows, row_wave, columns, column_wave = np.asarray(
        region_features.textures(noise, Ops()).weights[:, 0]
    )
    np.testing.assert_allclose(white, noise[0, ..., 0], atol=1e-6)
    for pattern, angle in zip(stripes, np.arange(4) * np.pi / 4, strict=True):
        power = signal.convolve2d(
            np.abs(np.fft.fft2(pattern)) ** 2, np.ones((7, 7)), "same", "wrap"
        )
        peak = np.fft.fftfreq(128)[list(np.unravel_index(power.argmax(), power.shape))]
        expected = np.array([np.cos(angle), np.sin(angle)]) / 4
        assert min(np.abs(peak - expected).max(), np.abs(peak + expected).max()) < 0.06
    for pattern in (rows, row_wave, columns.T, column_wave.T):
        assert (pattern == pattern[:, :1]).all() and pattern.std() > 0.5


def test_joined_kinds_share_no_entry():
    labels = np.zeros((1, 2, 2), int)
    both = region_features.joined([region_features.edges(labels)] * 2)
    assert both.size == 32
    np.testing.assert_array_equal(both.indices[:, 0, 0, 0], [0, 16])
