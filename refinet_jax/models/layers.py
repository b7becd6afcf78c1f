"""Layers whose results do not depend on how a batch is split between devices.

Each multiplies in the type of its kernel, and gives float32. That is all there is to training in bfloat16.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

_MOMENTUM = 0.9
_EPSILON = 1e-5
_FEWEST_ROUNDED = 64  # A layer with fewer inputs costs little, and may be reading coordinates.


def with_kernels_as(dtype: str, params: Any) -> Any:
    def cast(path: tuple, array: Array) -> Array:
        rounded = path[-1].key == "kernel" and array.size // array.shape[-1] >= _FEWEST_ROUNDED
        return array.astype(dtype) if rounded else array

    return jax.tree.map_with_path(cast, params)


def true_float32() -> contextlib.AbstractContextManager:
    """Within this, accelerators multiply float32 in full. By default TPUs round it to bfloat16, and GPUs to TF32."""
    return contextlib.nullcontext() if jax.default_backend() == "cpu" else jax.default_matmul_precision("highest")


def in_kernel_type(operation: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, kernel, *args, **kwargs: operation(x.astype(kernel.dtype), kernel, *args, **kwargs).astype(
        "float32"
    )


def _as_they_are(*arrays: Any, **_: Any) -> list[Any]:
    return list(arrays)


@in_kernel_type
def product(x: Float[Array, "*n C"], kernel: Float[Array, "C F"], *_: Any, **__: Any) -> Float[Array, "*n F"]:
    """As one matrix by another. With more axes, XLA's CPU back end transposes a copy for the kernel's gradient."""
    return (x.reshape(-1, len(kernel)) @ kernel).reshape(*x.shape[:-1], -1)


convolve = in_kernel_type(jax.lax.conv_general_dilated)
Dense = functools.partial(nn.Dense, promote_dtype=_as_they_are, dot_general=product)
Conv = functools.partial(nn.Conv, promote_dtype=_as_they_are, conv_general_dilated=convolve)


@dataclasses.dataclass(frozen=True)
class Training:
    """Puts a network in training mode. Networks take None in its place for inference."""

    keys: PRNGKeyArray
    """One key for each example on this device."""
    axis: str | None = None
    """The name of the device axis that the batch is split over."""

    def total(self, value: Array) -> Array:
        """The sum over all devices."""
        return jax.lax.psum(value, self.axis) if self.axis else value


def dropout(x: Float[Array, "B C"], rate: float, training: Training | None, layer: int) -> Float[Array, "B C"]:
    """Draws from each example's own key. An example may own several consecutive rows."""
    if training is None:
        return x
    shape = (x.size // len(training.keys),)
    keep = jax.vmap(lambda key: jax.random.bernoulli(jax.random.fold_in(key, layer), 1 - rate, shape))(training.keys)
    return jnp.where(keep.reshape(x.shape), x / (1 - rate), 0)


class Statistics(nn.Module):
    """The variables of a batch normalisation, apart from how a batch's moments are found."""

    features: int

    @nn.compact
    def __call__(self, moments: tuple[Array, Array, Array] | None) -> tuple[Float[Array, "C"], Float[Array, "C"]]:
        """The gain and shift that normalise, by a batch's (count, mean, variance) or else by the running ones."""
        scale = self.param("scale", nn.initializers.ones, (self.features,))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, self.features)
        running_variance = self.variable("batch_stats", "variance", jnp.ones, self.features)
        mean, variance = running_mean.value, running_variance.value
        if moments is not None:
            count, mean, variance = moments
            variance = jnp.maximum(variance, 0)
            rate = jnp.where(count > 1, 1 - _MOMENTUM, 0)
            running_mean.value += rate * (mean - running_mean.value)
            running_variance.value += rate * (variance * count / jnp.maximum(count - 1, 1) - running_variance.value)
        gain = scale * jax.lax.rsqrt(variance + _EPSILON)
        return gain, bias - mean * gain


def moments_of(
    x: Float[Array, "B *n C"], training: Training, mask: Bool[Array, "B *m"] | None = None
) -> tuple[Array, Array, Array]:
    """The count, mean and variance over all devices, leaving out what `mask` rules out on the leading axes."""
    weights = jnp.ones((1, 1)) if mask is None else mask.reshape(-1, 1) * 1.0
    rows = x.reshape(len(weights), -1, x.shape[-1])
    count = training.total(weights.sum() * rows.shape[1])
    mean = training.total((weights * rows.sum(axis=1)).sum(axis=0)) / jnp.maximum(count, 1)
    # The squares are least about the mean, so it passes no gradient. The differences are not worth storing.
    squares = jax.checkpoint(lambda rows, mean: (weights * jnp.square(rows - mean).sum(axis=1)).sum(axis=0))
    return count, mean, training.total(squares(rows, jax.lax.stop_gradient(mean))) / jnp.maximum(count, 1)


class BatchNorm(nn.Module):
    """Batch normalisation. Flax's own averages the devices' means, which is wrong when their masks differ."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "B *n C"], training: Training | None, mask: Bool[Array, "B *m"] | None = None
    ) -> Float[Array, "B *n C"]:
        gain, shift = Statistics(x.shape[-1])(None if training is None else moments_of(x, training, mask))
        return x * gain + shift


class DenseBlock(nn.Module):
    """Dense, batch normalisation and ReLU. `added` joins the dense layer's output."""

    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B *n C"],
        training: Training | None,
        mask: Bool[Array, "B *m"] | None = None,
        added: Array | float = 0.0,
    ) -> Float[Array, "B *n F"]:
        return nn.relu(BatchNorm()(Dense(self.features, use_bias=self.use_bias)(x) + added, training, mask))


def offset_head(features: int) -> nn.Dense:
    """A last layer that starts out by changing nothing. It gives lengths, and so always multiplies in float32."""
    return nn.Dense(features, kernel_init=nn.initializers.zeros)
