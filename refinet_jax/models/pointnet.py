"""RefiNet's module C: the points around a joint in, its 3D offset out."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from refinet_jax.models.layers import DenseBlock, Statistics, Training, dropout, offset_head, product
from refinet_jax.models.pooling import Layer, max_of_products, max_through, through

_EXACT = jax.lax.Precision.HIGHEST


class _Clouds(NamedTuple):
    values: Float[Array, "N P C"]
    mask: Bool[Array, "N P"]
    channels: int
    """After the pending layers."""
    pending: tuple[Layer, ...] = ()
    """In inference, layers wait for the next max-pool, which runs them on the real points alone."""

    def then(self, layer: Layer, channels: int, training: Training | None) -> "_Clouds":
        if training is None:
            return self._replace(channels=channels, pending=(*self.pending, layer))
        return self._replace(channels=channels, values=through([layer], self.values))


def _input_moments(x: _Clouds, training: Training) -> tuple[Array, Float[Array, "C"], Float[Array, "C C"]]:
    """The real points' count, mean and covariance over all devices."""
    rows = (x.values * x.mask[..., None]).reshape(-1, x.channels)
    # The product is symmetric, so its gradient takes one multiplication in place of two.
    half = jnp.matmul(jax.lax.stop_gradient(rows).T, rows, precision=_EXACT)
    count, total, products = map(training.total, (x.mask.sum(), rows.sum(axis=0), half + half.T))
    mean = total / jnp.maximum(count, 1)
    products = (products - jax.lax.stop_gradient(products) / 2) / jnp.maximum(count, 1)
    return count, mean, products - jnp.outer(mean, mean)


class _PointLayer(nn.Module):
    """A dense layer with its batch normalisation folded in, then a ReLU or a max-pool.

    The outputs' moments follow from the inputs', so the outputs of the widest layer need never be stored.
    """

    features: int

    @nn.compact
    def _folded(self, x: _Clouds, training: Training | None) -> tuple[Float[Array, "C F"], Float[Array, "F"]]:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.channels, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        moments = None
        if training is not None:
            count, mean, covariance = _input_moments(x, training)
            variance = (jnp.matmul(covariance, kernel, precision=_EXACT) * kernel).sum(axis=0)
            moments = count, jnp.matmul(mean, kernel, precision=_EXACT) + bias, variance
        gain, shift = Statistics(self.features)(moments)
        return (kernel * gain).astype(kernel.dtype), bias * gain + shift

    def rectified(self, x: _Clouds, training: Training | None) -> _Clouds:
        kernel, bias = self._folded(x, training)
        return x.then(lambda rows, _: nn.relu(product(rows, kernel) + bias), self.features, training)

    def pooled(self, x: _Clouds, training: Training | None) -> Float[Array, "N F"]:
        kernel, bias = self._folded(x, training)
        if training is None:
            return max_through(x.values, x.pending, kernel, x.mask) + bias
        return max_of_products(x.values, kernel, x.mask) + bias


class _Transform(nn.Module):
    """Multiplies each cloud's points by a matrix that it predicts from them."""

    @nn.compact
    def __call__(self, x: _Clouds, training: Training | None) -> _Clouds:
        each = x
        for features in (64, 128):
            each = _PointLayer(features).rectified(each, training)
        y = nn.relu(_PointLayer(1024).pooled(each, training))
        for features in (512, 256):
            y = DenseBlock(features)(y, training, x.mask.any(axis=1))
        matrices = offset_head(x.channels**2)(y).reshape(-1, x.channels, x.channels) + jnp.eye(x.channels)
        return x.then(lambda rows, clouds: rows @ matrices[clouds], x.channels, training)


class PointNet(nn.Module):
    """One network for all joints. A joint with no points gets no offset."""

    dropout_rate: float = 0.2

    @nn.compact
    def __call__(
        self, points: Float[Array, "B J P 3"], mask: Bool[Array, "B J P"], training: Training | None = None
    ) -> Float[Array, "B J 3"]:
        mask = mask.reshape(-1, mask.shape[-1])
        x, filled = _Clouds(jnp.where(mask[..., None], points.reshape(*mask.shape, 3), 0), mask, 3), mask.any(axis=1)
        for features in (64, 128):
            x = _PointLayer(features).rectified(_Transform()(x, training), training)
        y = DenseBlock(128, use_bias=False)(_PointLayer(1024).pooled(x, training), training, filled)
        y = dropout(y, self.dropout_rate, training, 0)
        return (offset_head(3)(y) * filled[:, None]).reshape(*points.shape[:2], 3)
