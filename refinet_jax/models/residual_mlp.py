"""RefiNet's module B: a skeleton in, 3D offsets out."""

import flax.linen as nn
from jaxtyping import Array, Float

from refinet_jax.models.layers import DenseBlock, Training, dropout, offset_head


class ResidualMLP(nn.Module):
    width: int = 1024
    blocks: int = 2
    dropout_rate: float = 0.2

    @nn.compact
    def __call__(self, joints: Float[Array, "B J D"], training: Training | None = None) -> Float[Array, "B J 3"]:
        def layer(x: Array, number: int) -> Array:
            return dropout(DenseBlock(self.width)(x, training), self.dropout_rate, training, number)

        x = layer(joints.reshape(len(joints), -1), 0)
        for block in range(self.blocks):
            x += layer(layer(x, 2 * block + 1), 2 * block + 2)
        return offset_head(3 * joints.shape[1])(x).reshape(len(joints), -1, 3)
