"""The voting network (Ying & Zhao, 2021): PVCNN with a global feature, and each point's vote for each joint."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from refinet_jax.geometry import voxels
from refinet_jax.models.layers import DenseBlock, Statistics, Training, moments_of, offset_head
from refinet_jax.models.voxel_conv import Grid, conv, conv_where

_POINT_UNIT, _OFFSET_UNIT = 0.4, 0.2  # metres
_LEAK = 0.1


class Votes(NamedTuple):
    points: Float[Array, "*B N 3"]
    mask: Bool[Array, "*B N"]
    logits: Float[Array, "*B N J"]
    """Of the closeness scores."""
    offsets: Float[Array, "*B N 3 J"]
    """Metres from each point to each joint."""

    def tally(self) -> tuple[Float[Array, "*B J 3"], Float[Array, "*B J"]]:
        """The closeness-weighted mean of the votes, and their variance about it. With no points, both are zero."""
        # A softmax of log scores is the scores over their sum, even where every score rounds to zero.
        weights = nn.softmax(jnp.where(self.mask[..., None], nn.log_sigmoid(self.logits), -1e30), axis=-2)
        weights = (weights * self.mask[..., None])[..., None, :]
        votes = self.points[..., None] + self.offsets
        mean = (weights * votes).sum(axis=-3, keepdims=True)
        return mean.squeeze(-3).swapaxes(-1, -2), (weights * jnp.square(votes - mean)).sum(axis=(-3, -2))


class _VoxelLayer(nn.Module):
    """A convolution, batch normalisation and a leaky ReLU."""

    features: int

    @nn.compact
    def __call__(self, grid: Grid, wanted: Bool[Array, "B S S S"], training: Training | None) -> Grid:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (3, 3, 3, grid.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        if training is None:
            gain, shift = Statistics(self.features)(None)
            return conv_where(grid, kernel, wanted, lambda x: nn.leaky_relu((x + bias) * gain + shift, _LEAK))
        x = conv(grid, kernel) + bias
        gain, shift = Statistics(self.features)(moments_of(x, training))
        return nn.leaky_relu(x * gain + shift, _LEAK)


class _PointVoxel(nn.Module):
    features: int
    side: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "B N C"], unit: Float[Array, "B N 3"], mask: Bool[Array, "B N"], training: Training | None
    ) -> Float[Array, "B N F"]:
        grid, read = voxels.voxelise(x, unit, mask, self.side), voxels.cells_read(unit, mask, self.side)
        for wanted in (voxels.with_neighbours(read), read):
            grid = _VoxelLayer(self.features)(grid, wanted, training)
        return voxels.read_back(grid, unit) + DenseBlock(self.features)(x, training, mask)


class VotingNet(nn.Module):
    joints: int
    span: float
    """The side of the grids in metres. They are centred on the origin."""
    blocks: tuple[tuple[int, int], ...]
    """Each point-voxel block's channels and grid side."""
    wide: int
    whole: tuple[int, ...]
    """The layers behind the global max-pool."""
    head: tuple[int, ...]

    @nn.compact
    def __call__(
        self,
        points: Float[Array, "B N 3"],
        features: Float[Array, "B N C"],
        mask: Bool[Array, "B N"],
        training: Training | None = None,
    ) -> Votes:
        points, features = (jnp.where(mask[..., None], each, 0) for each in (points, features))
        x, scales = jnp.concatenate([points / _POINT_UNIT, features], axis=-1), []
        for block in self.blocks:
            scales.append(x := _PointVoxel(*block)(x, points / self.span + 0.5, mask, training))
        scales.append(x := DenseBlock(self.wide)(x, training, mask))
        whole = x * mask[..., None]
        # The gradient of `max` looks for equal values, and is NaN if the compiler rounds them in two ways.
        whole = jnp.take_along_axis(whole, whole.argmax(1, keepdims=True), 1)[:, 0] if training else whole.max(axis=1)
        for width in self.whole:
            whole = DenseBlock(width)(whole, training, mask.any(axis=1))
        # The global feature is the same at every point, so its part of the next layer is multiplied only once.
        shared = nn.Dense(self.head[0], use_bias=False)(whole)[:, None]
        x = DenseBlock(self.head[0])(jnp.concatenate(scales, axis=-1), training, mask, shared)
        for width in self.head[1:]:
            x = DenseBlock(width)(x, training, mask)
        offsets = _OFFSET_UNIT * offset_head(3 * self.joints)(x).reshape(*mask.shape, 3, -1)
        return Votes(points, mask, nn.Dense(self.joints, bias_init=nn.initializers.constant(-2.0))(x), offsets)
