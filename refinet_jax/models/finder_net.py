"""The default person finder: each cell of a whole frame says whether it lies on somebody, and where their centre is."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from refinet_jax.models.backbone import STRIDE, Backbone, from_cells, slopes, to_cells
from refinet_jax.models.layers import Training, offset_head


class FinderNet(nn.Module):
    widths: tuple[int, ...]
    depths: tuple[int, ...]

    @nn.compact
    def __call__(
        self, depth: Float[Array, "B H W"], pitch: Float[Array, "B"], training: Training | None = None
    ) -> tuple[Float[Array, "B h w"], Float[Array, "B h w 3"]]:
        """Logits, and offsets in metres. `depth` is NaN at holes; `pitch` is a pixel's width at 1 m."""
        valid = ~jnp.isnan(depth)
        z = jnp.nan_to_num(depth, nan=20.0)
        across, down = (step / (jnp.abs(step) + 0.15) for step in slopes(z))
        # The size of a pixel, in place of its depth, tells the network how large a person would be there.
        size = jnp.log(z * pitch[:, None, None] / 0.03)
        planes = (jnp.where(valid, size, 2.0), 1.5 * across, 1.5 * down)
        cells = [to_cells(plane[..., None], STRIDE) for plane in planes]
        camera = jnp.broadcast_to(jnp.log(pitch / 0.01)[:, None, None, None], (*cells[0].shape[:3], 1))
        features = Backbone(self.widths, self.depths)(jnp.concatenate([*cells, camera], axis=-1))
        heads = from_cells(offset_head(4 * 4)(features), 2)
        return 2 * heads[..., 3] - 2, 0.3 * heads[..., :3]
