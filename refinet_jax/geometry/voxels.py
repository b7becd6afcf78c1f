"""Moving features between points and a cubic grid. Coordinates run from 0 to 1, first to last cell centre."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

_CORNERS = np.array(list(np.ndindex(2, 2, 2)))


def _numbers(cells: Int[Array, "B *n 3"], side: int) -> Int[Array, "B *n"]:
    """Each cell's row in a batch of grids flattened to [B * side**3, C]."""
    example = jnp.arange(len(cells)).reshape(-1, *[1] * (cells.ndim - 2))
    return ((example * side + cells[..., 0]) * side + cells[..., 1]) * side + cells[..., 2]


def _nearest(unit: Float[Array, "B N 3"], side: int) -> Int[Array, "B N"]:
    return _numbers(jnp.round(jnp.clip(unit, 0, 1) * (side - 1)).astype(jnp.int32), side)


def voxelise(
    features: Float[Array, "B N C"], unit: Float[Array, "B N 3"], mask: Bool[Array, "B N"], side: int
) -> Float[Array, "B side side side C"]:
    """The mean features of the points nearest to each cell, or zero. Padding counts for nothing."""
    batch, _, channels = features.shape
    cells = _nearest(unit, side).ravel()
    counts = jnp.zeros(batch * side**3).at[cells].add(mask.ravel() * 1.0)
    shares = features.reshape(-1, channels) * (mask.ravel() / jnp.maximum(counts[cells], 1))[:, None]
    return jnp.zeros((batch * side**3, channels)).at[cells].add(shares).reshape(batch, side, side, side, channels)


def _corners(unit: Float[Array, "B N 3"], side: int) -> tuple[Int[Array, "B N 8"], Float[Array, "B N 8"]]:
    """The eight cells around each point, and their trilinear weights."""
    at = jnp.clip(unit, 0, 1)[..., None, :] * (side - 1)
    cells = jnp.minimum(at.astype(jnp.int32), side - 2) + _CORNERS
    return _numbers(cells, side), jnp.where(_CORNERS, 1 + at - cells, 1 - at + cells).prod(axis=-1)


def read_back(grid: Float[Array, "B S S S C"], unit: Float[Array, "B N 3"]) -> Float[Array, "B N C"]:
    """The grid's features at the points, interpolated trilinearly."""
    rows = grid.reshape(-1, grid.shape[-1])

    def add(total: Array, corner: list[Array]) -> tuple[Array, None]:
        cells, weights = corner
        return total + weights[..., None] * jnp.take(rows, cells, axis=0, mode="clip"), None

    # In a loop, the corners' gradients are scattered into one grid as they come, and not first copied together.
    corners = [jnp.moveaxis(each, -1, 0) for each in _corners(unit, grid.shape[1])]
    return jax.lax.scan(add, jnp.zeros((*unit.shape[:2], rows.shape[1])), corners)[0]


def _marked(cells: Int[Array, "B N k"], mask: Bool[Array, "B N"], side: int) -> Bool[Array, "B side side side"]:
    size = len(cells) * side**3
    marks = jnp.zeros(size, bool).at[jnp.where(mask[..., None], cells, size)].set(True, mode="drop")
    return marks.reshape(-1, side, side, side)


def cells_filled(unit: Float[Array, "B N 3"], mask: Bool[Array, "B N"], side: int) -> Bool[Array, "B side side side"]:
    """The cells that `voxelise` puts real points in."""
    return _marked(_nearest(unit, side)[..., None], mask, side)


def cells_read(unit: Float[Array, "B N 3"], mask: Bool[Array, "B N"], side: int) -> Bool[Array, "B side side side"]:
    """The cells that `read_back` looks at for the real points."""
    return _marked(_corners(unit, side)[0], mask, side)


def with_neighbours(cells: Bool[Array, "B S S S"]) -> Bool[Array, "B S S S"]:
    """These cells, and all that touch one."""
    for _ in range(3):
        padded = jnp.pad(cells, ((0, 0), (1, 1), (0, 0), (0, 0)))
        cells = (padded[:, :-2] | cells | padded[:, 2:]).transpose(0, 2, 3, 1)
    return cells
