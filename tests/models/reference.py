"""Random variables for a network, and plain NumPy layers that read them."""

import jax
import numpy as np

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
