"""The default pose network: cells of a depth crop vote for each joint, and a transformer over the joints refines them.

Everything is in a virtual camera's view coordinates, in metres from the crop's centre.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from refinet_jax.geometry.lifting import grid
from refinet_jax.models.backbone import STRIDE, AttentionBlock, Backbone, slopes, to_cells
from refinet_jax.models.layers import Training, offset_head

_PATCH = 12


class PoseOutputs(NamedTuple):
    joints: Float[Array, "B J 3"]
    log_sigma: Float[Array, "B J"]
    """The logarithm of the root mean square distance from the true joint."""
    presence: Float[Array, "B"]
    """The logit that somebody is at the crop's centre."""
    voted: Float[Array, "B J 3"]
    """The joints before refinement."""
    votes: Float[Array, "B 3 J cells"]
    log_weights: Float[Array, "B J cells"]


def cell_centres(cells: int, span: float) -> Float[np.ndarray, "2 cells*cells"]:
    return grid(cells).reshape(-1, 2).T * (span / cells)


def _patches(depth: Float[Array, "S S"], corners: Array) -> Float[Array, "J patch*patch"]:
    """Squares of the padded crop, by their first column and row."""
    return jax.vmap(lambda at: jax.lax.dynamic_slice(depth, (at[1], at[0]), (_PATCH, _PATCH)).ravel())(corners)


class PoseNet(nn.Module):
    span: float
    """The crop's width in metres, and its range of depths."""
    twins: tuple[int, ...]
    """Each joint's mirror image, whose keypoint a detector may have given it."""
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    joint_width: int
    joint_depth: int

    @nn.compact
    def __call__(
        self,
        depth: Float[Array, "B S S"],
        in_frame: Bool[Array, "B S S"],
        keypoints: Float[Array, "B J 2"],
        training: Training | None = None,
    ) -> PoseOutputs:
        """NaN is a hole in `depth`, and missing in `keypoints`."""
        batch, joints, _ = keypoints.shape
        reach = self.span / 2
        # Holes read as far background, so that a wall and a removed background look alike.
        depth = jnp.nan_to_num(jnp.clip(depth, -reach, reach), nan=reach)
        found, keypoints = ~jnp.isnan(keypoints[..., :1]), jnp.nan_to_num(keypoints)
        features = Backbone(self.widths, self.depths)(self._cells(depth, in_frame, keypoints, found))
        centres = cell_centres(features.shape[1], self.span)
        features = features.reshape(batch, -1, features.shape[-1])

        heads = offset_head(4 * joints)(features).swapaxes(1, 2).reshape(batch, 4, joints, -1)
        log_weights = nn.log_softmax(2 * heads[:, 3])
        weights = jnp.exp(log_weights)
        votes = 0.2 * heads[:, :3] + np.pad(centres, ((0, 1), (0, 0)))[:, None]
        voted = (weights[:, None] * votes).sum(axis=-1).swapaxes(1, 2)
        entropy = -(weights * log_weights).sum(axis=-1, keepdims=True)

        start, entropy = jax.lax.stop_gradient((voted, entropy))
        pulls = [((keypoints[:, i] - start[..., :2]) * found[:, i], found[:, i]) for i in (slice(None), self._twins)]
        cues = [weights @ features, entropy - 2, 2 * start, *self._surroundings(depth, start)]
        for pull, there in pulls:
            near = there / (1 + jnp.square(pull / 0.12).sum(axis=-1, keepdims=True))
            cues += [2 * near, 30 * near * pull, jnp.tanh(3 * pull), there]
        x = nn.Dense(self.joint_width)(jnp.concatenate(cues, axis=-1))
        x += self.param("joints", nn.initializers.normal(0.5), (joints, self.joint_width))
        for _ in range(self.joint_depth):
            x = AttentionBlock()(x)
        offsets, trust, log_sigma, presence = jnp.split(offset_head(7)(nn.RMSNorm()(x)), [3, 5, 6], axis=-1)
        # Each joint moves a learned share of the way to its own keypoint and to its twin's.
        pulled = sum(nn.sigmoid(trust[..., i, None] - 3) * pull for i, (pull, _) in enumerate(pulls))
        refined = voted + 0.05 * offsets + jnp.pad(pulled, ((0, 0), (0, 0), (0, 1)))
        return PoseOutputs(refined, log_sigma[..., 0] - 2.5, presence.mean(axis=(1, 2)), voted, votes, log_weights)

    @property
    def _twins(self) -> np.ndarray:
        return np.array(self.twins)

    def _cells(self, depth: Array, in_frame: Array, keypoints: Array, found: Array) -> Float[Array, "B s s C"]:
        """The crop's depths, slopes and frame, and a bump at each keypoint."""
        across, down = (step / (jnp.abs(step) + 0.05) for step in slopes(depth))
        planes = (depth * (2 / self.span) - 1, 1.5 * across, 1.5 * down)
        cells = [to_cells(plane[..., None], STRIDE) for plane in planes]
        outside = ~in_frame[:, STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE, None]
        size = depth.shape[1] // STRIDE
        steps = cell_centres(size, self.span)[0, :size, None]
        columns, rows = (jnp.exp(-0.5 * jnp.square((keypoints[:, None, :, i] - steps) / 0.1)) for i in range(2))
        bumps = 3 * found[:, None, None, :, 0] * rows[:, :, None] * columns[:, None]
        return jnp.concatenate([*cells, outside, bumps], axis=-1)

    def _surroundings(self, depth: Array, joints: Array) -> tuple[Array, Array]:
        """The depth around each joint relative to its own, and where in that patch it stands."""
        size = depth.shape[1]
        pixels = jnp.clip(joints[..., :2] * (size / self.span) + size / 2, 0, size)
        corners = jnp.round(pixels)
        padded = jnp.pad(depth, ((0, 0), *[(_PATCH // 2, _PATCH // 2)] * 2), constant_values=self.span / 2)
        relative = jax.vmap(_patches)(padded, corners.astype(jnp.int32)) - joints[..., 2:]
        return jnp.tanh(relative / 0.15), 2 * (pixels - corners)
