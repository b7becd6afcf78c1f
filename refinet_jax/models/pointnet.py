"""RefiNet's module C: the points around a joint in, its 3D offset out."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from refinet_jax.models.layers import DenseBlock, Statistics, Training, dropout, offset_head, product
from refinet_jax.models.pooling import max_of_products

_EXACT = jax.lax.Precision.HIGHEST


class _PointLayer(nn.Module):
    """A dense layer with its batch normalisation folded in, then a ReLU or a max-pool.

    The outputs' moments follow from the inputs', so the outputs of the widest layer need never be stored.
    """

    features: int
    pool: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "N P C"], mask: Bool[Array, "N P"], training: Training | None) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        moments = None
        if training is not None:
            rows = (x * mask[..., None]).reshape(-1, x.shape[-1])
            count = training.total(mask.sum())
            mean = training.total(rows.sum(axis=0)) / jnp.maximum(count, 1)
            products = training.total(jnp.matmul(rows.T, rows, precision=_EXACT)) / jnp.maximum(count, 1)
            variance = (jnp.matmul(products - jnp.outer(mean, mean), kernel, precision=_EXACT) * kernel).sum(axis=0)
            moments = count, jnp.matmul(mean, kernel, precision=_EXACT) + bias, variance
        gain, shift = Statistics(self.features)(moments)
        kernel, bias = (kernel * gain).astype(kernel.dtype), bias * gain + shift
        if self.pool:
            return max_of_products(x, kernel, mask, differentiable=training is not None) + bias
        return nn.relu(product(x, kernel) + bias)


class _Transform(nn.Module):
    """Multiplies each cloud's points by a matrix that it predicts from them."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "N P K"], mask: Bool[Array, "N P"], training: Training | None
    ) -> Float[Array, "N P K"]:
        y, size = x, x.shape[-1]
        for layer in (_PointLayer(64), _PointLayer(128), _PointLayer(1024, pool=True)):
            y = layer(y, mask, training)
        y = nn.relu(y)
        for features in (512, 256):
            y = DenseBlock(features)(y, training, mask.any(axis=1))
        return x @ (offset_head(size * size)(y).reshape(-1, size, size) + jnp.eye(size))


class PointNet(nn.Module):
    """One network for all joints. A joint with no points gets no offset."""

    dropout_rate: float = 0.2

    @nn.compact
    def __call__(
        self, points: Float[Array, "B J P 3"], mask: Bool[Array, "B J P"], training: Training | None = None
    ) -> Float[Array, "B J 3"]:
        mask = mask.reshape(-1, mask.shape[-1])
        x, filled = jnp.where(mask[..., None], points.reshape(*mask.shape, 3), 0), mask.any(axis=1)
        for layer in (_Transform(), _PointLayer(64), _Transform(), _PointLayer(128), _PointLayer(1024, pool=True)):
            x = layer(x, mask, training)
        x = dropout(DenseBlock(128, use_bias=False)(x, training, filled), self.dropout_rate, training, 0)
        return (offset_head(3)(x) * filled[:, None]).reshape(*points.shape[:2], 3)
