"""A PointNet's per-point layers and the max-pool behind them, which take nearly all of its time.

On a CPU only the runs of points that are not padding are multiplied, a few at a time so that the products stay in
the cache. In training only each channel's winning point is differentiated.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from refinet_jax.models.layers import product

Layer = Callable[[Float[Array, "n p C"], Int[Array, "n"] | slice], Float[Array, "n p F"]]
"""Treats each point on its own. It takes runs of points, and the cloud that each run is from."""

_RUN = 16
_RUNS_AT_ONCE = 64, 8  # The second is for those left over.


def through(layers: Sequence[Layer], x: Float[Array, "n p C"], clouds: Array | slice = slice(None)) -> Array:
    for layer in layers:
        x = layer(x, clouds)
    return x


def plain_max(x: Float[Array, "N P C"], kernel: Float[Array, "C F"], mask: Bool[Array, "N P"]) -> Float[Array, "N F"]:
    """The definition: each channel's largest value over a cloud's real points, or zero if it has none."""
    pooled = jnp.where(mask[..., None], product(x, kernel), -jnp.inf).max(axis=1)
    return jnp.where(mask.any(axis=1, keepdims=True), pooled, 0)


def _max_over_runs(
    x: Array, layers: Sequence[Layer], kernel: Array, mask: Array, mark: Callable[[Array, Array], Array]
) -> Float[Array, "N F"]:
    """The largest `mark(product, point number)` of each cloud and channel; minus infinity for an empty cloud."""
    clouds, points, channels = x.shape
    runs = -(-points // _RUN)
    # Padding reads its cloud's first real point, which cannot change a maximum.
    padded = jnp.pad(mask, ((0, 0), (0, runs * _RUN - points)))
    numbers = jnp.where(padded, jnp.arange(runs * _RUN), mask.argmax(axis=1, keepdims=True)).reshape(-1, _RUN)
    used = padded.reshape(-1, _RUN).any(axis=1)
    many, few = _RUNS_AT_ONCE
    order = jnp.nonzero(used, size=len(used) + many, fill_value=len(used))[0]

    def pool(count: int, step: Array, best: Array) -> Array:
        chosen = jax.lax.dynamic_slice_in_dim(order, step * count, count)
        cloud, number = chosen // runs, jnp.take(numbers, chosen, axis=0, mode="clip")
        rows = jnp.take(x.reshape(-1, channels), cloud[:, None] * points + number, axis=0, mode="clip")
        rows = through(layers, rows, cloud).reshape(number.size, -1)
        products = product(rows, kernel).reshape(count, _RUN, -1)
        return best.at[cloud].max(mark(products, number[..., None]).max(axis=1), mode="drop")

    steps, best = used.sum() // many, jnp.full((clouds, kernel.shape[1]), -jnp.inf)
    best = jax.lax.fori_loop(0, steps, functools.partial(pool, many), best)
    return jax.lax.fori_loop(steps * (many // few), -(-used.sum() // few), functools.partial(pool, few), best)


def max_through(
    x: Float[Array, "N P K"], layers: Sequence[Layer], kernel: Float[Array, "C F"], mask: Bool[Array, "N P"]
) -> Float[Array, "N F"]:
    """`plain_max` of `x` after the `layers`, by the quickest way on this platform. It has no gradient."""

    def sparse() -> Array:
        pooled = _max_over_runs(x, layers, kernel, mask, lambda products, _: products)
        return jnp.where(mask.any(axis=1, keepdims=True), pooled, 0)

    return jax.lax.platform_dependent(cpu=sparse, default=lambda: plain_max(through(layers, x), kernel, mask))


def max_over_points(x: Float[Array, "N P C"]) -> Float[Array, "N C"]:
    """`x.max(axis=1)` for training. Its own gradient looks for equal values, and is NaN if they round in two ways."""
    # XLA's argmax is not vectorised, so a max first finds the run that holds the winner.
    run = math.gcd(x.shape[1], 2 * _RUN)
    runs = jax.lax.stop_gradient(x).reshape(len(x), -1, run, x.shape[2])
    best = runs.max(axis=2).argmax(axis=1, keepdims=True)
    within = jnp.take_along_axis(runs, best[:, :, None], axis=1, mode="clip").argmax(axis=2)
    return jnp.take_along_axis(x, best * run + within, axis=1, mode="clip")[:, 0]


def _winners_max(x: Array, kernel: Array, mask: Array) -> Float[Array, "N F"]:
    """XLA's argmax is not vectorised, so each product carries its point's number in its lowest bits through a max."""
    low_bits = (1 << (x.shape[1] - 1).bit_length()) - 1

    def mark(products: Array, number: Array) -> Array:
        # Adding a tiny normal number keeps a zero product from turning subnormal and being flushed.
        return (((products + 1e-30).view(jnp.int32) & ~low_bits) | number).view(jnp.float32)

    marked = _max_over_runs(jax.lax.stop_gradient(x), (), jax.lax.stop_gradient(kernel), mask, mark)
    winners = marked.view(jnp.int32) & low_bits

    @jax.checkpoint
    def recompute(cloud: tuple[Array, Array]) -> Array:
        return (jnp.take(*cloud, axis=0, mode="clip") * columns).sum(axis=1)

    columns = kernel.T
    return jnp.where(mask.any(axis=1, keepdims=True), jax.lax.map(recompute, (x, winners)), 0)


def max_of_products(
    x: Float[Array, "N P C"], kernel: Float[Array, "C F"], mask: Bool[Array, "N P"]
) -> Float[Array, "N F"]:
    """`plain_max` for training, by the quickest way on this platform."""
    return jax.lax.platform_dependent(x, kernel, mask, cpu=_winners_max, default=plain_max)
