"""The three networks against plain NumPy statements of the paper's layouts."""

import jax
import numpy as np
import pytest

from refinet_jax.models import pooling
from refinet_jax.models.layers import BatchNorm, Training
from refinet_jax.models.patch_cnn import PatchCNN
from refinet_jax.models.pointnet import PointNet
from refinet_jax.models.residual_mlp import ResidualMLP

KEY = jax.random.key(0)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def random_variables(network, *inputs):
    random = np.random.default_rng(0)

    def draw(path, shape):
        if path[-1].key == "variance":
            return random.uniform(0.5, 2, shape.shape).astype(np.float32)
        spread = np.prod(shape.shape[:-1]) ** -0.5 if path[-1].key == "kernel" else 0.7
        return random.normal(0, spread, shape.shape).astype(np.float32)

    return jax.tree.map_with_path(draw, jax.eval_shape(network.init, KEY, *inputs))


class Reference:
    """Reads Flax variables by path. In training it normalises by the statistics of the rows that it is given."""

    def __init__(self, variables, training=False):
        self.variables, self.training = variables, training

    def get(self, collection, path):
        node = self.variables[collection]
        for name in path.split("/"):
            node = node[name]
        return node

    def dense(self, x, path):
        params = self.get("params", path)
        return x @ params["kernel"].astype(float) + params.get("bias", 0)

    def norm(self, x, path):
        params, stats = self.get("params", f"{path}/Statistics_0"), self.get("batch_stats", f"{path}/Statistics_0")
        axes = tuple(range(x.ndim - 1))
        mean, variance = (x.mean(axes), x.var(axes)) if self.training else (stats["mean"], stats["variance"])
        return (x - mean) / np.sqrt(variance + 1e-5) * params["scale"] + params["bias"]

    def block(self, x, path):
        return np.maximum(self.norm(self.dense(x, f"{path}/Dense_0"), f"{path}/BatchNorm_0"), 0)

    def conv(self, x, prefix, number, stride):
        params = self.get("params", f"{prefix}Conv_{number}")
        size = len(params["kernel"])
        padded = np.pad(x, ((0, 0), *[(size // 2,) * 2] * 2, (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
        y = np.einsum("bhwcij,ijcf->bhwf", windows, params["kernel"], optimize=True) + params.get("bias", 0)
        return self.norm(y, f"{prefix}BatchNorm_{number}")

    def patch_cnn(self, x):
        x = np.maximum(self.conv(x, "", 0, 2), 0)
        x = x.reshape(len(x), 10, 2, 10, 2, 64).max(axis=(2, 4))
        for number, stride in enumerate((1, 1, 2, 1)):
            prefix = f"_BasicBlock_{number}/"
            y = self.conv(np.maximum(self.conv(x, prefix, 0, stride), 0), prefix, 1, 1)
            x = np.maximum(y + (x if stride == 1 else self.conv(x, prefix, 2, 2)), 0)
        return self.dense(self.block(self.block(x.mean(axis=(1, 2)), "DenseBlock_0"), "DenseBlock_1"), "Dense_0")

    def pointnet(self, x, owners):
        """`x` holds only the real points of all clouds, and `owners` each one's cloud."""

        def layer(x, path):
            return self.norm(self.dense(x, path), path)

        def pool(x):
            return np.array([x[owners == cloud].max(axis=0) for cloud in range(owners.max() + 1)])

        def transform(x, path):
            y, size = x, x.shape[1]
            for number in range(3):
                y = np.maximum(layer(y, f"{path}/_PointLayer_{number}"), 0)
            y = self.block(self.block(pool(y), f"{path}/DenseBlock_0"), f"{path}/DenseBlock_1")
            matrices = self.dense(y, f"{path}/Dense_0").reshape(-1, size, size) + np.eye(size)
            return np.einsum("pi,pij->pj", x, matrices[owners])

        x = transform(np.maximum(layer(transform(x, "_Transform_0"), "_PointLayer_0"), 0), "_Transform_1")
        x = layer(np.maximum(layer(x, "_PointLayer_1"), 0), "_PointLayer_2")
        return self.dense(self.block(pool(x), "DenseBlock_0"), "Dense_0")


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

    fast = gradients(lambda *args: pooling.max_of_products(*args, differentiable=True))
    for actual, expected in zip(fast, gradients(pooling.plain_max), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_running_statistics_move_a_tenth_of_the_way_to_the_unmasked_rows():
    x, mask = 3 * normal(10, 4) + 2, np.arange(10) < 6
    _, new = BatchNorm().apply(BatchNorm().init(KEY, x, None), x, Training(KEY[None]), mask, mutable=["batch_stats"])
    stats = new["batch_stats"]["Statistics_0"]
    np.testing.assert_allclose(stats["mean"], 0.1 * x[:6].mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(stats["variance"], 0.9 + 0.1 * x[:6].var(axis=0, ddof=1), rtol=1e-5)
