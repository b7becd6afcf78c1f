import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from refinet_jax.geometry.boxes import Box, Heatmaps, all_cells, bilinear, bumps
from refinet_jax.geometry.neighbourhoods import sample_box

RANDOM = np.random.default_rng(0)
TURNED = Box(jnp.array([50.0, 40.0]), jnp.array([[-60.0, 20.0], [20.0, 60.0]]))


def test_bilinear_matches_scipy_with_zeros_outside():
    image, pixels = RANDOM.integers(0, 256, (6, 9, 1), np.uint8), RANDOM.uniform(-2, 10, (200, 2)).astype(np.float32)
    expected = ndimage.map_coordinates(image[..., 0] * 1.0, pixels.T[::-1], order=1, mode="grid-constant")
    np.testing.assert_allclose(bilinear(image, pixels)[:, 0], expected, atol=1e-3)
    assert bilinear(image, jnp.full(2, np.nan)) == 0


def test_peaks_are_found_between_cells_in_a_turned_and_mirrored_box():
    pixels = TURNED.centre + RANDOM.uniform(-18, 18, (5, 2))
    heatmaps = Heatmaps(0.7 * bumps(all_cells(16), TURNED.to_cells(pixels, 16), 1.0), TURNED)
    peaks, heights = heatmaps.peaks()
    np.testing.assert_allclose(peaks, pixels, atol=0.01)
    assert (heights > 0.5).all()
    assert (np.diagonal(heatmaps.at(pixels)) > 0.5).all()


def test_blank_heatmaps_have_finite_peaks():
    assert np.isfinite(Heatmaps(jnp.zeros((8, 8, 2)), TURNED).peaks()[0]).all()


def test_a_box_gives_each_near_pixel_once_or_a_uniform_sample():
    depth = RANDOM.choice(np.uint16([0, 2000, 2900, 3100]), (60, 80))

    def sample(most, seed=0):
        return sample_box(depth, jnp.array([10.0, -5.0]), jnp.array([49.0, 39.0]), 2.0, 1.0, jax.random.key(seed), most)

    rows, columns = np.nonzero(np.isin(depth[:40, 10:50], (2000, 2900)))
    pixels, z, mask = map(np.asarray, sample(2000))
    assert sorted(map(tuple, pixels[mask])) == sorted(zip(columns + 10, rows, strict=True))
    np.testing.assert_allclose(z[mask], depth[tuple(pixels[mask].astype(int).T[::-1])] / 1000, atol=1e-6)
    few = jax.vmap(lambda seed: sample(100, seed)[0])(np.arange(40))
    np.testing.assert_allclose(few.mean(axis=(0, 1)), pixels[mask].mean(axis=0), atol=0.7)
