"""RefiNet's module A: depth patches in, 2D offsets out."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from refinet_jax.models.layers import BatchNorm, Conv, DenseBlock, Training, dropout, offset_head


def _max_pool(x: Float[Array, "B H W C"]) -> Float[Array, "B h w C"]:
    """2x2. The gradient of `nn.max_pool` is a scatter, which is slow on a CPU."""
    for axis in (1, 2):
        pairs = x.shape[axis] // 2
        x = jax.lax.slice_in_dim(x, 0, 2 * pairs, axis=axis).reshape(*x.shape[:axis], pairs, 2, *x.shape[axis + 1 :])
        first, second = jnp.unstack(x, axis=axis + 1)
        x = jnp.where(first >= second, first, second)
    return x


class _BasicBlock(nn.Module):
    features: int
    stride: int = 1

    @nn.compact
    def __call__(
        self, x: Float[Array, "B H W C"], training: Training | None, mask: Bool[Array, "B"]
    ) -> Float[Array, "B h w F"]:
        def conv(y: Array, size: int, stride: int) -> Array:
            y = Conv(self.features, (size, size), stride, padding=size // 2, use_bias=False)(y)
            return BatchNorm()(y, training, mask)

        y = conv(nn.relu(conv(x, 3, self.stride)), 3, 1)
        return nn.relu(y + (x if x.shape == y.shape else conv(x, 1, self.stride)))


class PatchCNN(nn.Module):
    """Sees a person's patches `stacked` as channels, or else each on its own with shared weights."""

    stacked: bool = True
    dropout_rate: float = 0.2

    @nn.compact
    def __call__(
        self, patches: Float[Array, "B J S S"], found: Bool[Array, "B J"], training: Training | None = None
    ) -> Float[Array, "B J 2"]:
        x = patches * found[..., None, None]
        if self.stacked:
            x, mask = x.transpose(0, 2, 3, 1), found.any(axis=1)
        else:
            x, mask = x.reshape(-1, *x.shape[2:], 1), found.ravel()
        outputs = 2 * x.shape[-1]
        x = nn.relu(BatchNorm()(Conv(64, (7, 7), 2, padding=3)(x), training, mask))
        x = _max_pool(x)
        for features, stride in ((64, 1), (64, 1), (128, 2), (128, 1)):
            x = _BasicBlock(features, stride)(x, training, mask)
        x = x.mean(axis=(1, 2))
        for layer in range(2):
            x = dropout(DenseBlock(256, use_bias=False)(x, training, mask), self.dropout_rate, training, layer)
        return offset_head(outputs)(x).reshape(*found.shape, 2)
