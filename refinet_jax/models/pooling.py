"""The widest layer of a PointNet and the max-pool behind it, which take nearly all of its time.

On a CPU only the runs of points that are not padding are multiplied, a few at a time so that the products stay in
the cache. In training only each channel's winning point is differentiated.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from refinet_jax.models.layers import product

_RUN = 32
_RUNS_AT_ONCE = 8


def plain_max(x: Float[Array, "N P C"], kernel: Float[Array, "C F"], mask: Bool[Array, "N P"]) -> Float[Array, "N F"]:
    """The definition: each channel's largest value over a cloud's real points, or zero if it has none."""
    pooled = jnp.where(mask[..., None], product(x, kernel), -jnp.inf).max(axis=1)
    return jnp.where(mask.any(axis=1, keepdims=True), pooled, 0)


def _max_over_runs(x: Array, kernel: Array, mask: Array, mark: Callable[[Array, Array], Array]) -> Float[Array, "N F"]:
    """The largest `mark(product, point number)` of each cloud and channel; minus infinity for an empty cloud."""
    clouds, points, channels = x.shape
    runs = -(-points // _RUN)
    # Padding reads its cloud's first real point, which cannot change a maximum.
    padded = jnp.pad(mask, ((0, 0), (0, runs * _RUN - points)))
    numbers = jnp.where(padded, jnp.arange(runs * _RUN), mask.argmax(axis=1, keepdims=True)).reshape(-1, _RUN)
    used = padded.reshape(-1, _RUN).any(axis=1)
    order = jnp.nonzero(used, size=len(used) + _RUNS_AT_ONCE, fill_value=len(used))[0]

    def pool(step: Array, best: Array) -> Array:
        chosen = jax.lax.dynamic_slice_in_dim(order, step * _RUNS_AT_ONCE, _RUNS_AT_ONCE)
        cloud, number = chosen // runs, jnp.take(numbers, chosen, axis=0, mode="clip")
        rows = jnp.take(x.reshape(-1, channels), (cloud[:, None] * points + number).ravel(), axis=0, mode="clip")
        products = product(rows, kernel).reshape(_RUNS_AT_ONCE, _RUN, -1)
        return best.at[cloud].max(mark(products, number[..., None]).max(axis=1), mode="drop")

    steps = -(-used.sum() // _RUNS_AT_ONCE)
    return jax.lax.fori_loop(0, steps, pool, jnp.full((clouds, kernel.shape[1]), -jnp.inf))


def _sparse_max(x: Array, kernel: Array, mask: Array) -> Float[Array, "N F"]:
    pooled = _max_over_runs(x, kernel, mask, lambda products, _: products)
    return jnp.where(mask.any(axis=1, keepdims=True), pooled, 0)


def _winners_max(x: Array, kernel: Array, mask: Array) -> Float[Array, "N F"]:
    """XLA's argmax is not vectorised, so each product carries its point's number in its lowest bits through a max."""
    low_bits = (1 << (x.shape[1] - 1).bit_length()) - 1

    def mark(products: Array, number: Array) -> Array:
        # Adding a tiny normal number keeps a zero product from turning subnormal and being flushed.
        return (((products + 1e-30).view(jnp.int32) & ~low_bits) | number).view(jnp.float32)

    winners = _max_over_runs(*jax.lax.stop_gradient((x, kernel)), mask, mark).view(jnp.int32) & low_bits

    @jax.checkpoint
    def recompute(cloud: tuple[Array, Array]) -> Array:
        return (jnp.take(*cloud, axis=0, mode="clip") * columns).sum(axis=1)

    columns = kernel.T
    return jnp.where(mask.any(axis=1, keepdims=True), jax.lax.map(recompute, (x, winners)), 0)


def max_of_products(
    x: Float[Array, "N P C"], kernel: Float[Array, "C F"], mask: Bool[Array, "N P"], differentiable: bool
) -> Float[Array, "N F"]:
    """`plain_max`, by the quickest way on this platform."""
    cpu = _winners_max if differentiable else _sparse_max
    return jax.lax.platform_dependent(x, kernel, mask, cpu=cpu, default=plain_max)
