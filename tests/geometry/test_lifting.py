import jax
import numpy as np
import pytest

from refinet_jax.geometry.lifting import body_depth, depth_at, lift
from refinet_jax.geometry.patches import crop_patches, standardise
from tests import figures

INTRINSICS = figures.CAMERA.intrinsics


@pytest.fixture
def depth():
    random = np.random.default_rng(0)
    return (random.integers(500, 4000, (20, 30)) * (random.random((20, 30)) > 0.6)).astype(np.uint16)


def test_lifting_is_the_median_of_the_valid_neighbours(depth):
    pixels = np.random.default_rng(1).uniform(-3, 33, (400, 2)).astype(np.float32)
    expected = []
    for column, row in np.rint(pixels).astype(int):
        window = depth[max(row - 1, 0) : max(row + 2, 0), max(column - 1, 0) : max(column + 2, 0)]
        expected.append(np.median(window[window > 0]) / 1000 if window.any() else np.nan)
    assert 100 < np.isfinite(expected).sum() < 300
    np.testing.assert_allclose(jax.jit(lift)(depth, pixels, INTRINSICS)[:, 2], expected, rtol=1e-6)


def test_every_kind_of_hole_is_nan():
    columns, rows = np.arange(5), np.zeros(5)
    assert np.isnan(depth_at(np.array([[0, np.nan, np.inf, -np.inf, -1]], np.float32), columns, rows)).all()
    assert np.isnan(depth_at(np.array([[0, 65535]], np.uint16), columns, rows)).all()
    assert np.isnan(depth_at(np.ones((2, 2), np.float32), np.array([np.nan, -1, 2, 1e20]), np.zeros(4))).all()


def test_keypoints_just_off_the_body_do_not_name_the_wall():
    record = figures.record(0)
    walled = np.where(record["depth"], record["depth"], 4500).astype(np.uint16)
    pixels = figures.keypoints(record["joints"])[:, :2] + (4, 0)
    assert np.median(lift(walled, pixels, INTRINSICS)[:, 2]) == pytest.approx(4.5)
    assert body_depth(walled, pixels, INTRINSICS) == pytest.approx(record["joints"][:, 2].mean(), abs=0.1)


def test_patches_are_slices_with_holes_past_the_edge(depth):
    patches = crop_patches(depth, np.array([[10.0, 8.0], [0.0, 19.0]]), np.eye(2), 5)
    padded = np.pad(np.where(depth, depth / 1000, np.nan), 2, constant_values=np.nan)
    np.testing.assert_allclose(patches, [padded[8:13, 10:15], padded[19:24, 0:5]], rtol=1e-6)


def test_standard_patches_have_unit_variance_and_ignore_a_wall():
    patches = np.random.default_rng(0).normal(3, 0.1, (2, 8, 8)).astype(np.float32)
    patches[0, :3], patches[1] = np.nan, np.nan
    result = standardise(patches, np.float32(3), 0.5)
    np.testing.assert_allclose([result[0].mean(), result[0].std(), np.abs(result[1]).max()], [0, 1, 0], atol=1e-4)
    np.testing.assert_array_equal(standardise(np.nan_to_num(patches, nan=4.2), np.float32(3), 0.5), result)
