"""The three networks against plain NumPy statements of the paper's layouts."""

import jax
import numpy as np
import pytest

from refinet_jax.models import pooling
from refinet_jax.models.layers import BatchNorm, Training, moments_of
from refinet_jax.models.patch_cnn import PatchCNN
from refinet_jax.models.pointnet import PointNet, _Clouds, _input_moments
from refinet_jax.models.residual_mlp import ResidualMLP
from tests.models.reference import KEY, Reference, normal, random_variables


def run(network, variables, training, *inputs):
    mode = Training(jax.random.split(KEY, len(inputs[0]))) if training else None
    return jax.jit(lambda v, *x: network.apply(v, *x, mode, mutable=["batch_stats"])[0])(variables, *inputs)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("network", "inputs", "count"),
    [
        (PatchCNN(), (np.ones((1, 15, 40, 40)), np.ones((1, 15), bool)), 827_806),
        (ResidualMLP(), (np.ones((1, 15, 3)),), 4_301_869),
        (PointNet(), (np.ones((1, 15, 512, 3)), np.ones((1, 15, 512), bool)), 2_935_244),
    ],
    ids="abc",
)
def test_parameter_counts_are_those_of_table_3(network, inputs, count):
    assert sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(network.init, KEY, *inputs)["params"])) == count


@pytest.mark.parametrize(("stacked", "training"), [(True, False), (True, True), (False, True)])
def test_patch_cnn(stacked, training):
    network, patches, found = PatchCNN(stacked, dropout_rate=0.0), normal(4, 3, 40, 40), np.ones((4, 3), bool)
    found[0, 1] = False
    variables = random_variables(network, patches, found)
    actual, reference = run(network, variables, training, patches, found), Reference(variables, training)
    if stacked:
        expected = reference.patch_cnn((patches * found[..., None, None]).transpose(0, 2, 3, 1))
        assert_close(actual, expected.reshape(4, 3, 2))
    else:
        assert_close(actual[found], reference.patch_cnn(patches[found][..., None]))


def test_residual_mlp():
    network, joints = ResidualMLP(), normal(4, 7, 3)
    reference = Reference(random_variables(network, joints))
    x = reference.block(joints.reshape(4, -1), "DenseBlock_0")
    for first in (1, 3):
        x = x + reference.block(reference.block(x, f"DenseBlock_{first}"), f"DenseBlock_{first + 1}")
    assert_close(run(network, reference.variables, False, joints), reference.dense(x, "Dense_0").reshape(4, 7, 3))


@pytest.mark.parametrize("training", [False, True])
def test_pointnet_sees_no_padding_and_no_point_order(training):
    counts = np.array([[70, 1, 33, 0], [32, 5, 64, 20]])
    network, points, mask = PointNet(dropout_rate=0.0), normal(2, 4, 70, 3), np.arange(70) < counts[..., None]
    variables = random_variables(network, points, mask)
    owners = np.repeat(np.arange(7), counts[counts > 0])
    expected = Reference(variables, training).pointnet(points[mask], owners)
    order = np.random.default_rng(0).permutation(70)
    actual = run(network, variables, training, np.where(mask[..., None], points, np.nan)[:, :, order], mask[..., order])
    assert_close(actual[counts > 0], expected)
    assert not actual[counts == 0].any()


def test_fast_pooling_has_the_plain_one_s_gradients():
    x, kernel, weights = normal(4, 100, 8), normal(8, 16, seed=1), normal(4, 16, seed=2)
    mask = np.arange(100) < np.array([[100], [0], [1], [40]])

    def gradients(pool):
        return jax.jit(jax.grad(lambda x, kernel: (pool(x, kernel, mask) * weights).sum(), (0, 1)))(x, kernel)

    fast = gradients(pooling.max_of_products)
    for actual, expected in zip(fast, gradients(pooling.plain_max), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_layers_run_on_the_real_points_give_what_accelerators_compute_on_all():
    x, kernel, turns = normal(5, 300, 3), normal(3, 16, seed=1), normal(5, 3, 3, seed=2)
    mask = np.arange(300) < np.array([[300], [0], [1], [40], [290]])
    layers = [lambda rows, clouds: rows @ jax.numpy.asarray(turns)[clouds], lambda rows, _: jax.nn.relu(rows + 1)]
    expected = pooling.plain_max(pooling.through(layers, x), kernel, mask)
    np.testing.assert_allclose(jax.jit(lambda: pooling.max_through(x, layers, kernel, mask))(), expected, atol=1e-5)


@pytest.mark.parametrize("points", [7, 96])
def test_the_max_over_points_and_its_gradient(points):
    def value_and_gradient(pool):
        return jax.jit(jax.value_and_grad(lambda x: (pool(x) * normal(2, 5, seed=1)).sum()))(normal(2, points, 5))

    fast, plain = value_and_gradient(pooling.max_over_points), value_and_gradient(lambda x: x.max(axis=1))
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-5), fast, plain)


def test_training_statistics_have_the_gradients_of_their_definitions():
    x, mask, weights = normal(3, 20, 4) + 1, np.arange(20) < np.array([[20], [0], [7]]), normal(4, 4, seed=1)
    training, real = Training(KEY[None]), lambda x: x[mask]

    def same(fast, plain):
        np.testing.assert_allclose(
            *(jax.grad(lambda x, f=f: (f(x) * weights).sum())(x) for f in (fast, plain)), atol=1e-5
        )

    same(lambda x: moments_of(x, training, mask)[2], lambda x: real(x).var(axis=0))
    same(lambda x: _input_moments(_Clouds(x, mask, 4), training)[2], lambda x: jax.numpy.cov(real(x).T, bias=True))


def test_running_statistics_move_a_tenth_of_the_way_to_the_unmasked_rows():
    x, mask = 3 * normal(10, 4) + 2, np.arange(10) < 6
    _, new = BatchNorm().apply(BatchNorm().init(KEY, x, None), x, Training(KEY[None]), mask, mutable=["batch_stats"])
    stats = new["batch_stats"]["Statistics_0"]
    np.testing.assert_allclose(stats["mean"], 0.1 * x[:6].mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(stats["variance"], 0.9 + 0.1 * x[:6].var(axis=0, ddof=1), rtol=1e-5)
