"""A 3x3x3 convolution, by the quickest way on each platform.

A person fills a few per cent of a grid, and every other cell holds one and the same value. So on a CPU only the cells
that differ are multiplied, or in inference only those that are read back. Accelerators convolve the whole grid.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from refinet_jax.models.layers import convolve, product

Cells = Bool[Array, "B S S S"]
Kernel = Float[Array, "3 3 3 C F"]

_CELLS_AT_ONCE = 256
_STEPS = np.array(list(np.ndindex(3, 3, 3))) - 1


class Grid(NamedTuple):
    values: Float[Array, "B S S S C"]
    active: Cells
    background: Float[Array, "C"] | None = None
    """The value of every cell that is not active, as a function of the weights too. None is zero."""


def plain_conv(values: Float[Array, "B S S S C"], kernel: Kernel) -> Float[Array, "B S S S F"]:
    """The definition, with zeros around the grid."""
    return convolve(values, kernel, (1, 1, 1), "SAME", dimension_numbers=("NDHWC", "DHWIO", "NDHWC"))


def _inside(numbers: Int[Array, "n"], side: int) -> Bool[Array, "n 27"]:
    """Which of each cell's neighbours are in its grid."""
    around = [(numbers // side ** (2 - axis) % side)[:, None] + _STEPS[:, axis] for axis in range(3)]
    return functools.reduce(jnp.logical_and, ((at >= 0) & (at < side) for at in around))


def _over(cells: Cells, visit: Callable[[Int[Array, "n"], Int[Array, "n 27"], Any], Any], state: Any) -> Any:
    """Passes the state through `visit` with some cells' numbers and their neighbours'. `cells.size` is no cell."""
    side, size = cells.shape[1], cells.size
    order = jnp.nonzero(cells.ravel(), size=size + _CELLS_AT_ONCE, fill_value=size)[0]
    strides = np.array([side * side, side, 1])

    def some(step: Array, state: Any) -> Any:
        numbers = jax.lax.dynamic_slice_in_dim(order, step * _CELLS_AT_ONCE, _CELLS_AT_ONCE)
        inside = _inside(numbers, side) & (numbers < size)[:, None]
        return visit(numbers, jnp.where(inside, numbers[:, None] + _STEPS @ strides, size), state)

    return jax.lax.fori_loop(0, -(-cells.sum() // _CELLS_AT_ONCE), some, state)


def _rows(values: Float[Array, "*n C"], numbers: Int[Array, "n *k"]) -> Float[Array, "n kC"]:
    """Each cell's values, or those of its neighbours side by side; zero for no cell."""
    rows = values.reshape(-1, values.shape[-1])
    return (jnp.take(rows, numbers, axis=0, mode="clip") * (numbers < len(rows))[..., None]).reshape(len(numbers), -1)


def _outward(kernel: Kernel) -> Float[Array, "27F C"]:
    """What a cell gives to each of its neighbours."""
    return jnp.flip(kernel, (0, 1, 2)).swapaxes(3, 4).reshape(-1, kernel.shape[3])


@jax.custom_vjp
def _spread(values: Array, background: Array, kernel: Kernel, start: Float[Array, "S S S F"], active: Cells) -> Array:
    """`start` plus the convolution of what the active cells have over the background."""
    outward = _outward(kernel).T

    def visit(numbers: Array, around: Array, total: Array) -> Array:
        given = product(_rows(values, numbers) - background, outward)
        return total.at[around.ravel()].add(given.reshape(around.size, -1), mode="drop")

    starts = jnp.broadcast_to(start, (len(active), *start.shape))
    return _over(active, visit, starts.reshape(active.size, -1)).reshape(starts.shape)


def _spread_gradients(inputs: tuple, gradient: Array) -> tuple:
    """Written out, since a loop of no fixed length has none."""
    values, background, kernel, active = inputs
    outward, to_kernel = jax.vjp(_outward, kernel)

    def visit(numbers: Array, around: Array, totals: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        received, rows = _rows(gradient, around), _rows(values, numbers) - background
        back = product(received, outward)
        return totals[0].at[numbers].set(back, mode="drop"), totals[1] - back.sum(axis=0), totals[2] + rows.T @ received

    start = jnp.zeros((active.size, len(background))), jnp.zeros_like(background), jnp.zeros(outward.shape[::-1])
    of_values, of_background, of_outward = _over(active, visit, start)
    (of_kernel,) = to_kernel(of_outward.T.astype(kernel.dtype))
    of_start = functools.reduce(jnp.add, gradient)  # XLA's own sum over a short first axis is ten times slower.
    return of_values.reshape(values.shape), of_background, of_kernel, of_start, None


_spread.defvjp(lambda *inputs: (_spread(*inputs), (*inputs[:3], inputs[4])), _spread_gradients)


def _sparse_conv(grid: Grid, kernel: Kernel) -> Float[Array, "B S S S F"]:
    start, background = jnp.zeros((*grid.active.shape[1:], kernel.shape[-1])), jnp.zeros(kernel.shape[-2])
    if grid.background is not None:
        # A grid of background alone convolves to one value, less the taps that fall outside near the faces.
        background, side = grid.background, grid.active.shape[1]
        taps = _inside(jnp.arange(side**3), side).astype(jnp.float32)
        start = (taps @ (background @ kernel).reshape(len(_STEPS), -1)).reshape(start.shape)
    return _spread(grid.values, background, kernel, start, grid.active)


def conv(grid: Grid, kernel: Kernel) -> Float[Array, "B S S S F"]:
    """Every cell, with the gradients of the definition."""
    return jax.lax.platform_dependent(
        grid, kernel, cpu=_sparse_conv, default=lambda grid, kernel: plain_conv(grid.values, kernel)
    )


def conv_where(values: Array, kernel: Kernel, wanted: Cells, then: Callable[[Array], Array]) -> Array:
    """`then` of the convolution at the `wanted` cells, and any finite value elsewhere. It has no gradient."""

    def visit(numbers: Array, around: Array, result: Array) -> Array:
        return result.at[numbers].set(then(_rows(values, around) @ kernel.reshape(-1, kernel.shape[-1])), mode="drop")

    def sparse() -> Array:
        return _over(wanted, visit, jnp.zeros((wanted.size, kernel.shape[-1]))).reshape(*wanted.shape, -1)

    return jax.lax.platform_dependent(cpu=sparse, default=lambda: then(plain_conv(values, kernel)))
