"""The voting network (Ying & Zhao, 2021): PVCNN with a global feature, and each point's vote for each joint."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from refinet_jax.geometry import voxels
from refinet_jax.models.layers import DenseBlock, Statistics, Training, moments_of, offset_head
from refinet_jax.models.pooling import max_over_points
from refinet_jax.models.voxel_conv import Cells, Grid, conv, conv_where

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
    def __call__(
        self, grid: Grid, wanted: Cells, training: Training | None
    ) -> tuple[Float[Array, "B S S S F"], Float[Array, "F"]]:
        """The cells, right at least where `wanted`; and the value of one that has only zeros around it."""
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (3, 3, 3, grid.values.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        moments = None
        if training is not None:
            x = conv(grid, kernel)
            count, mean, variance = moments_of(x, training)
            moments = count, mean + bias, variance
        gain, shift = Statistics(self.features)(moments)

        def finish(x: Array | float) -> Array:
            return nn.leaky_relu((x + bias) * gain + shift, _LEAK)

        return finish(x) if training else conv_where(grid.values, kernel, wanted, finish), finish(0)


class _PointVoxel(nn.Module):
    features: int
    side: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "B N C"], unit: Float[Array, "B N 3"], mask: Bool[Array, "B N"], training: Training | None
    ) -> Float[Array, "B N F"]:
        filled, read = voxels.cells_filled(unit, mask, self.side), voxels.cells_read(unit, mask, self.side)
        grid = Grid(voxels.voxelise(x, unit, mask, self.side), filled)
        values, background = _VoxelLayer(self.features)(grid, voxels.with_neighbours(read), training)
        values, _ = _VoxelLayer(self.features)(Grid(values, voxels.with_neighbours(filled), background), read, training)
        return voxels.read_back(values, unit) + DenseBlock(self.features)(x, training, mask)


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
        whole = max_over_points(x * mask[..., None]) if training else (x * mask[..., None]).max(axis=1)
        for width in self.whole:
            whole = DenseBlock(width)(whole, training, mask.any(axis=1))
        # The global feature is the same at every point, so its part of the next layer is multiplied only once.
        shared = nn.Dense(self.head[0], use_bias=False)(whole)[:, None]
        x = DenseBlock(self.head[0])(jnp.concatenate(scales, axis=-1), training, mask, shared)
        for width in self.head[1:]:
            x = DenseBlock(width)(x, training, mask)
        offsets = _OFFSET_UNIT * offset_head(3 * self.joints)(x).reshape(*mask.shape, 3, -1)
        return Votes(points, mask, nn.Dense(self.joints, bias_init=nn.initializers.constant(-2.0))(x), offsets)
