"""The small U-Net under the default model: convolutions at an eighth of the input, attention at a sixteenth."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from refinet_jax.models.layers import Conv, Dense

STRIDE = 4
"""The backbone takes one vector for each square of this many pixels a side."""


def to_cells(image: Float[Array, "B H W C"], side: int) -> Float[Array, "B h w F"]:
    """Stacks each square of pixels as channels."""
    batch, height, width, _ = image.shape
    squares = image.reshape(batch, height // side, side, width // side, -1).swapaxes(2, 3)
    return squares.reshape(batch, height // side, width // side, -1)


def from_cells(cells: Float[Array, "B h w F"], side: int) -> Float[Array, "B H W C"]:
    """Undoes `to_cells`."""
    batch, height, width, _ = cells.shape
    return cells.reshape(batch, height, width, side, -1).swapaxes(2, 3).reshape(batch, height * side, width * side, -1)


def _branch_end(features: int) -> nn.Dense:
    return Dense(features, kernel_init=nn.initializers.zeros)


class AttentionBlock(nn.Module):
    """A pre-norm transformer layer."""

    head_size: int = 32

    @nn.compact
    def __call__(self, x: Float[Array, "B T C"]) -> Float[Array, "B T C"]:
        batch, tokens, width = x.shape
        heads = Dense(3 * width)(nn.RMSNorm()(x)).reshape(batch, tokens, 3, -1, self.head_size)
        query, key, value = heads.transpose(2, 0, 3, 1, 4)
        weights = nn.softmax(query @ key.swapaxes(2, 3) * self.head_size**-0.5)
        x += _branch_end(width)((weights @ value).swapaxes(1, 2).reshape(x.shape))
        return x + _branch_end(width)(nn.relu(Dense(2 * width)(nn.RMSNorm()(x))))


class _ConvBlock(nn.Module):
    """A residual 3x3 convolution and a 1x1 one."""

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B H W C"]:
        return x + _branch_end(x.shape[-1])(nn.relu(Conv(x.shape[-1], (3, 3))(nn.RMSNorm()(x))))


class Backbone(nn.Module):
    widths: tuple[int, ...]
    """Channels at a quarter, an eighth and a sixteenth of the input's size."""
    depths: tuple[int, ...]
    """Blocks on the way down, at the bottom and on the way up."""

    @nn.compact
    def __call__(self, cells: Float[Array, "B H W C"]) -> Float[Array, "B H//2 W//2 F"]:
        fine, middle, coarse = self.widths
        down, bottom, up = self.depths
        x = Conv(middle, (4, 4), 2)(nn.relu(Dense(fine)(cells)))
        for _ in range(down):
            x = _ConvBlock()(x)
        y = Dense(coarse)(to_cells(nn.RMSNorm()(x), 2))
        y += self.param("positions", nn.initializers.normal(0.2), y.shape[1:])
        tokens = y.reshape(len(y), -1, coarse)
        for _ in range(bottom):
            tokens = AttentionBlock()(tokens)
        x += from_cells(Dense(4 * middle)(nn.RMSNorm()(tokens)).reshape(*y.shape[:3], -1), 2)
        for _ in range(up):
            x = _ConvBlock()(x)
        return nn.RMSNorm()(x)


def slopes(image: Float[Array, "B H W"]) -> tuple[Float[Array, "B H W"], Float[Array, "B H W"]]:
    """The steps to the next pixel on the right and below."""
    return jnp.diff(image, axis=2, append=image[:, :, -1:]), jnp.diff(image, axis=1, append=image[:, -1:])
