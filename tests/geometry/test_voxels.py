"""Voxelisation and read-back are linear in the features, so a matrix made by SciPy gives values and gradients."""

import jax
import numpy as np
import pytest
from scipy import ndimage, stats

from refinet_jax.geometry import voxels

RANDOM = np.random.default_rng(0)
UNIT = RANDOM.uniform(-0.05, 1.05, (2, 40, 3)).astype(np.float32)
UNIT[0, :2] = [(0, 0, 0), (1, 1, 1)]
MASK = RANDOM.random((2, 40)) < 0.8


def averaging(unit, mask, side):
    """[cells, points]"""
    edges = (np.arange(side + 1) - 0.5) / (side - 1)
    means = stats.binned_statistic_dd(unit[mask].clip(0, 1), np.eye(len(unit))[:, mask], "mean", [edges] * 3).statistic
    return np.nan_to_num(means).reshape(len(unit), -1).T


def interpolation(unit, side):
    """[points, cells]"""
    cells = np.eye(side**3).reshape(-1, side, side, side)
    return np.array([ndimage.map_coordinates(cell, unit.T * (side - 1), order=1, mode="nearest") for cell in cells]).T


def check(function, matrices, x):
    y, pull_back = jax.vjp(function, x)
    weights = RANDOM.normal(size=y.shape).astype(np.float32)

    def rows(array):
        return np.reshape(array, (2, -1, array.shape[-1]))

    np.testing.assert_allclose(rows(y), matrices @ rows(x), atol=1e-5)
    np.testing.assert_allclose(rows(pull_back(weights)[0]), matrices.swapaxes(1, 2) @ rows(weights), atol=1e-5)


@pytest.mark.parametrize("side", [2, 5])
def test_values_and_gradients(side):
    features, grid = (RANDOM.normal(size=(2, *shape, 3)).astype(np.float32) for shape in ((40,), (side,) * 3))
    means = np.array([averaging(unit, mask, side) for unit, mask in zip(UNIT, MASK, strict=True)])
    check(lambda x: voxels.voxelise(x, UNIT, MASK, side), means, features)
    check(lambda x: voxels.read_back(x, UNIT), np.array([interpolation(unit, side) for unit in UNIT]), grid)


def test_the_cells_that_matter():
    unit, mask = UNIT[:, 2:6].clip(0.01, 0.99), np.array([[True, True, False, True], [False] * 4])
    read = np.asarray(voxels.cells_read(unit, mask, 7))
    np.testing.assert_array_equal(read[0].ravel(), interpolation(unit[0][mask[0]], 7).any(axis=0))
    assert not read[1].any()
    np.testing.assert_array_equal(voxels.with_neighbours(read), ndimage.binary_dilation(read, np.ones((1, 3, 3, 3))))
