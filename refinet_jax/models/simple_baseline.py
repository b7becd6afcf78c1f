"""SimpleBaseline (Xiao et al., 2018): a ResNet and three deconvolutions, from an image to one heatmap a joint.

Layers carry the names of the PyTorch originals, so that weights carry over by name.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from refinet_jax.models.backbone import from_cells, to_cells
from refinet_jax.models.layers import BatchNorm, Conv, Training, product

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
"""The blocks in each stage, by a ResNet's depth."""

STRIDE = 4
"""A heatmap has one cell for this many pixels a side."""

_HE, _SMALL = nn.initializers.he_normal(), nn.initializers.normal(0.001)


def _conv(features: int, size: int, halve: bool, name: str) -> nn.Conv:
    return Conv(features, (size, size), 1 + halve, size // 2, use_bias=False, kernel_init=_HE, name=name)


class _Deconv(nn.Module):
    """A 4x4 transposed convolution that doubles the size, as one matrix product. XLA's own is slow on a CPU."""

    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B 2*H 2*W F"]:
        kernel = self.param("kernel", _SMALL, (4, 4, x.shape[-1], self.features))
        kernel = to_cells(kernel.transpose(2, 0, 1, 3), 2).transpose(1, 2, 0, 3)
        x, halves = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (slice(1, None), slice(-1))
        around = jnp.concatenate([x[:, rows, columns] for rows in halves for columns in halves], axis=-1)
        return from_cells(product(around, kernel.reshape(around.shape[-1], -1)), 2)[:, 1:-1, 1:-1]


def _max_pool(x: Float[Array, "B H W C"]) -> Float[Array, "B H//2 W//2 C"]:
    """3x3 with a stride of 2, for values that are not negative."""
    for _ in range(2):
        batch, height, width, channels = x.shape
        even, odd = jnp.unstack(x.reshape(batch, height // 2, 2, width, channels), axis=2)
        earlier = jnp.pad(odd[:, :-1], ((0, 0), (1, 0), (0, 0), (0, 0)))
        x = jnp.maximum(jnp.maximum(even, odd), earlier).swapaxes(1, 2)
    return x


class _Block(nn.Module):
    width: int
    halve: bool
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"], training: Training | None) -> Float[Array, "B h w F"]:
        layers = [(self.width, 3, self.halve), (self.width, 3, False)]
        if self.bottleneck:
            layers = [(self.width, 1, False), (self.width, 3, self.halve), (4 * self.width, 1, False)]
        y = x
        for number, layer in enumerate(layers, 1):
            y = _conv(*layer, name=f"conv{number}")(nn.relu(y) if number > 1 else y)
            y = BatchNorm(name=f"bn{number}")(y, training)
        if y.shape != x.shape:
            x = BatchNorm(name="downsample_1")(_conv(y.shape[-1], 1, self.halve, name="downsample_0")(x), training)
        return nn.relu(x + y)


class ResNet(nn.Module):
    depth: int

    @nn.compact
    def __call__(self, image: Float[Array, "B H W 3"], training: Training | None = None) -> Float[Array, "B h w F"]:
        x = _max_pool(nn.relu(BatchNorm(name="bn1")(_conv(64, 7, True, name="conv1")(image), training)))
        for stage, blocks in enumerate(BLOCKS[self.depth]):
            for block in range(blocks):
                name = f"layer{stage + 1}_{block}"
                x = _Block(64 << stage, stage > 0 and block == 0, self.depth >= 50, name=name)(x, training)
        return x


class SimpleBaseline(nn.Module):
    joints: int
    depth: int = 50
    width: int = 256

    @nn.compact
    def __call__(self, image: Float[Array, "B H W 3"], training: Training | None = None) -> Float[Array, "B h w J"]:
        x = ResNet(self.depth, name="resnet")(image, training)
        for number in (0, 3, 6):
            x = _Deconv(self.width, name=f"deconv_layers_{number}")(x)
            x = nn.relu(BatchNorm(name=f"deconv_layers_{number + 1}")(x, training))
        return nn.Dense(self.joints, kernel_init=_SMALL, name="final_layer")(x)
