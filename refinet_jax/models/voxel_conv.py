"""A 3x3x3 convolution, by the quickest way on each platform.

A person fills a few per cent of a grid, and only the cells beside a point are read back. So on a CPU, inference
computes only the cells that are wanted. Training needs every cell for its batch statistics.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from refinet_jax.models.layers import convolve

Grid = Float[Array, "B S S S C"]
Kernel = Float[Array, "3 3 3 C F"]

_CELLS_AT_ONCE = 128
_STEPS = np.array(list(np.ndindex(3, 3, 3))) - 1


def plain_conv(grid: Grid, kernel: Kernel) -> Grid:
    """The definition, with zeros around the grid."""
    return convolve(grid, kernel, (1, 1, 1), "SAME", dimension_numbers=("NDHWC", "DHWIO", "NDHWC"))


def _by_slices(grid: Grid, kernel: Kernel) -> Grid:
    """A 2D convolution over three stacked slices, which XLA's CPU back end runs several times faster."""
    batch, side = grid.shape[:2]
    padded = jnp.pad(grid, ((0, 0), (1, 1), (0, 0), (0, 0), (0, 0)))
    slices = jnp.concatenate([padded[:, k : k + side] for k in range(3)], axis=-1).reshape(batch * side, side, side, -1)
    flat = jnp.concatenate(list(kernel), axis=2)
    planes = convolve(slices, flat, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return planes.reshape(batch, side, side, side, -1)


def conv(grid: Grid, kernel: Kernel) -> Grid:
    # The stacked slices are three grids' worth, and quick to stack again for the gradient.
    return jax.lax.platform_dependent(grid, kernel, cpu=jax.checkpoint(_by_slices), default=plain_conv)


def conv_where(grid: Grid, kernel: Kernel, wanted: Bool[Array, "B S S S"], then: Callable[[Array], Array]) -> Grid:
    """`then(conv(grid, kernel))` at the `wanted` cells, and any finite value elsewhere. It has no gradient."""
    side, size = grid.shape[1], wanted.size

    def sparse() -> Grid:
        order = jnp.nonzero(wanted.ravel(), size=size + _CELLS_AT_ONCE, fill_value=size)[0]
        strides = np.array([side * side, side, 1])

        def some(step: Array, result: Array) -> Array:
            cells = jax.lax.dynamic_slice_in_dim(order, step * _CELLS_AT_ONCE, _CELLS_AT_ONCE)
            around = (cells[:, None] // strides % side)[:, None] + _STEPS
            numbers = jnp.where(((around >= 0) & (around < side)).all(axis=-1), cells[:, None] + _STEPS @ strides, size)
            rows = jnp.take(grid.reshape(size, -1), numbers, axis=0, mode="fill", fill_value=0)
            values = then(rows.reshape(_CELLS_AT_ONCE, -1) @ kernel.reshape(-1, kernel.shape[-1]))
            return result.at[cells].set(values, mode="drop")

        steps = -(-wanted.sum() // _CELLS_AT_ONCE)
        return jax.lax.fori_loop(0, steps, some, jnp.zeros((size, kernel.shape[-1]))).reshape(*wanted.shape, -1)

    return jax.lax.platform_dependent(cpu=sparse, default=lambda: then(plain_conv(grid, kernel)))
