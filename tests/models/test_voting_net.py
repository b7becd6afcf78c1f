"""The voting network against a plain NumPy statement of its layout."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage, special

from refinet_jax.geometry.skeletons import VOTING16
from refinet_jax.methods.voting import Voting
from refinet_jax.models import voting_net, voxel_conv
from refinet_jax.models.layers import Training
from refinet_jax.models.voting_net import Votes, VotingNet
from tests.models.reference import KEY, Reference, normal, random_variables

NETWORK = VotingNet(2, 2.4, ((4, 9), (5, 3)), 8, (6, 5), (7, 6))
POINTS, FEATURES = 0.4 * normal(3, 30, 3), normal(3, 30, 2, seed=1)
MASK = np.arange(30) < np.array([[30], [22], [9]])
VARIABLES = random_variables(NETWORK, POINTS, FEATURES, MASK)


@jax.jit(static_argnums=3)
def joints(points, features, mask, training):
    mode = Training(jax.random.split(KEY, len(points))) if training else None
    return NETWORK.apply(VARIABLES, points, features, mask, mode, mutable=["batch_stats"])[0].tally()


def reference(training):
    layers, example, points = Reference(VARIABLES, training), np.nonzero(MASK)[0], POINTS[MASK]
    x, scales = np.c_[points / 0.4, FEATURES[MASK]], []
    for number, (_, side) in enumerate(NETWORK.blocks):
        at = np.c_[example, (points / 2.4 + 0.5).clip(0, 1) * (side - 1)]
        cells, grid = at.round().astype(int), np.zeros((3, side, side, side, x.shape[1]))
        for cell in cells:
            grid[tuple(cell)] = x[(cells == cell).all(axis=1)].mean(axis=0)
        for path in (f"_PointVoxel_{number}/_VoxelLayer_{k}" for k in range(2)):
            params, padded = layers.get("params", path), np.pad(grid, [(0, 0), *[(1, 1)] * 3, (0, 0)])
            windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3, 3), (1, 2, 3))
            grid = layers.norm(np.einsum("bxyzcijk,ijkcf->bxyzf", windows, params["kernel"]) + params["bias"], path)
            grid = np.maximum(grid, 0.1 * grid)
        read = np.array([ndimage.map_coordinates(plane, at.T, order=1) for plane in np.moveaxis(grid, -1, 0)]).T
        scales.append(x := read + layers.block(x, f"_PointVoxel_{number}/DenseBlock_0"))
    scales.append(x := layers.block(x, "DenseBlock_0"))
    whole = np.array([x[example == b].max(axis=0) for b in range(3)])
    whole = layers.block(layers.block(whole, "DenseBlock_1"), "DenseBlock_2")
    x = layers.dense(np.hstack(scales), "DenseBlock_3/Dense_0") + layers.dense(whole[example], "Dense_0")
    x = layers.block(np.maximum(layers.norm(x, "DenseBlock_3/BatchNorm_0"), 0), "DenseBlock_4")
    votes = points[..., None] + 0.2 * layers.dense(x, "Dense_1").reshape(-1, 3, 2)
    scores = special.expit(layers.dense(x, "Dense_2"))[:, None]
    return np.array([((scores * votes)[example == b].sum(0) / scores[example == b].sum(0)).T for b in range(3)])


def test_the_paper_size():
    inputs = np.zeros((1, 2048, 3)), np.zeros((1, 2048, 16)), np.ones((1, 2048), bool)
    shapes = jax.eval_shape(Voting().network(VOTING16).init, KEY, *inputs)
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == 2_603_520


@pytest.mark.parametrize("training", [False, True])
def test_it_matches_the_plain_layout_whatever_the_order_and_padding(training):
    expected = reference(training)
    np.testing.assert_allclose(joints(POINTS, FEATURES, MASK, training)[0], expected, atol=1e-4)
    order = np.random.default_rng(0).permutation(30)
    junk = [np.where(MASK[..., None], values, np.nan)[:, order] for values in (POINTS, FEATURES)]
    np.testing.assert_allclose(joints(*junk, MASK[:, order], training)[0], expected, atol=1e-4)


@pytest.mark.parametrize("training", [False, True])
def test_no_points_give_no_nan(training):
    assert not np.any(np.concatenate([np.ravel(x) for x in joints(POINTS, FEATURES, MASK & False, training)]))


def test_scores_that_all_round_to_zero_still_vote_with_finite_gradients():
    def count(logits):
        return Votes(POINTS, mask, logits, offsets).tally()

    mask, offsets, logits = MASK & [[True], [True], [False]], jnp.zeros((3, 30, 3, 1)), jnp.full((3, 30, 1), -500.0)
    mean, variance = count(logits)
    np.testing.assert_allclose(mean[0, 0], POINTS[0].mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(variance[0, 0], POINTS[0].var(axis=0).sum(), rtol=1e-5)
    assert np.isfinite(jax.grad(lambda x: count(x)[0].sum())(logits)).all()


def test_training_on_the_filled_cells_has_the_gradients_of_whole_grids(monkeypatch):
    block, unit = voting_net._PointVoxel(4, 9), POINTS / 2.4 + 0.5
    variables, mode = random_variables(block, FEATURES, unit, MASK, None), Training(jax.random.split(KEY, 3))

    def gradients():
        def loss(params, features):
            x = block.apply(variables | {"params": params}, features, unit, MASK, mode, mutable=["batch_stats"])[0]
            return (jnp.sin(x) * MASK[..., None]).mean()

        return jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1)))(variables["params"], FEATURES))

    fast = gradients()
    monkeypatch.setattr(voting_net, "conv", lambda grid, kernel: voxel_conv.plain_conv(grid.values, kernel))
    for actual, expected in zip(fast, gradients(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6 + 1e-4 * np.abs(expected).max())
