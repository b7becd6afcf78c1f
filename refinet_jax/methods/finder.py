"""The default model's finder: where the people are in a depth map that comes with no keypoints."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from refinet_jax.geometry.lifting import depth_at
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.methods.augmentation import sometimes_walled
from refinet_jax.methods.base import Frame, Labels, Network, Term, distance, known, term
from refinet_jax.methods.centres import body_centre
from refinet_jax.models.backbone import STRIDE
from refinet_jax.models.finder_net import FinderNet

_VOTERS = 320
_LEAST_CHANCE = 0.6
_CLUSTER = 0.3  # metres
_LEAST_AREA = 0.04  # square metres of a person's surface
_LEAST_CELLS = 1.5


class FinderTargets(NamedTuple):
    on_person: Bool[Array, "h w"]
    clear: Bool[Array, "h w"]
    """Whether the cell has a depth and is plainly on or off a person."""
    offsets: Float[Array, "h w 3"]


def _to_bodies(skeleton: Skeleton, points: Float[Array, "h w 3"], people: Float[Array, "P J 3"]) -> Array:
    """How far each point is from each person's nearest bone, less the trunk's extra girth. Shape [h, w, P]."""
    bones = skeleton.bones[~skeleton.named("eye", "ear", "nose", "small", "heel")[skeleton.bones].any(axis=1)]
    girth = 0.08 * skeleton.named("neck", "pelvis", "torso", "hip")[bones].all(axis=1)
    start, along = people[:, bones[:, 0]], people[:, bones[:, 1]] - people[:, bones[:, 0]]
    relative = [points[..., i, None, None] - start[..., i] for i in range(3)]
    share = sum(part * along[..., i] for i, part in enumerate(relative)) / jnp.square(distance(along))
    squares = sum(jnp.square(part - jnp.clip(share, 0, 1) * along[..., i]) for i, part in enumerate(relative))
    return jnp.nan_to_num(jnp.sqrt(squares) - girth, nan=np.inf).min(axis=-1)


@dataclasses.dataclass(frozen=True)
class Finder:
    grid_size: tuple[int, ...] = (96, 128)
    """The rows and columns that a frame is resampled to, with its shape kept."""
    widths: tuple[int, ...] = (32, 64, 96)
    depths: tuple[int, ...] = (1, 2, 2)

    def network(self, skeleton: Skeleton) -> FinderNet:
        return FinderNet(self.widths, self.depths)

    def _resample(self, frame: Frame, zoom: Array | float = 1.0, flip: Array | float = 1.0) -> tuple[Array, ...]:
        """The frame on the grid, the width of a grid pixel at 1 m, and the point at the middle of each cell."""
        size, focal, principal = np.array(frame.depth.shape[::-1]), frame.intrinsics[:2], frame.intrinsics[2:]
        pitch = (size / focal / np.array(self.grid_size[::-1])).max() / zoom
        middle = ((size - 1) / 2 - principal) / focal
        down, across = ((np.arange(count) - (count - 1) / 2) * pitch for count in self.grid_size)
        x, y = jnp.meshgrid(middle[0] + flip * across, middle[1] + down)
        z = depth_at(frame.depth, x * focal[0] + principal[0], y * focal[1] + principal[1])
        x, y, cells = (plane[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE] for plane in (x, y, z))
        return z, pitch, jnp.stack([x * cells, y * cells, cells], axis=-1)

    def example(
        self, skeleton: Skeleton, frame: Frame, labels: Labels, key: PRNGKeyArray
    ) -> tuple[tuple, FinderTargets]:
        view_key, wall_key = jax.random.split(key)
        zoom, flip = jax.random.uniform(view_key, (2,), minval=-1)
        flip = jnp.where(flip < 0, -1.0, 1.0)
        depth, pitch, points = self._resample(frame, 1.3**zoom, flip)
        people = jnp.concatenate([labels.joints[None], labels.others])
        gaps = _to_bodies(skeleton, points, people)
        offsets = (body_centre(skeleton, people)[gaps.argmin(axis=-1)] - points).at[..., 0].multiply(flip)
        on_person = gaps.min(axis=-1) < 0.12
        depth = sometimes_walled(wall_key, depth, jnp.nanmax(people[..., 2]))
        clear = (on_person | (gaps.min(axis=-1) > 0.2)) & ~jnp.isnan(
            depth[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
        )
        return (depth, pitch), FinderTargets(on_person, clear, jnp.nan_to_num(offsets))

    def losses(self, outputs: tuple[Array, Array], targets: FinderTargets) -> dict[str, Term]:
        logits, offsets = outputs
        mask = optax.sigmoid_binary_cross_entropy(logits, targets.on_person)
        # A near person covers many cells, but should not count for much more than a far one.
        weights = targets.on_person / jnp.sqrt(1 + targets.on_person.sum(axis=(1, 2), keepdims=True))
        return {
            "mask": term(5 * mask, targets.clear),
            "centres": term(3 * distance(offsets - targets.offsets), weights),
        }

    def find(self, network: Network, frame: Frame, most: int) -> Float[Array, "most 3"]:
        """The centres that most of a body's surface votes for, best first and then NaN."""
        depth, pitch, points = self._resample(frame)
        logits, offsets = network(depth, pitch)
        chances = jax.nn.sigmoid(logits).ravel()
        chances = jnp.where(known(points).ravel() & (chances > _LEAST_CHANCE), chances, 0)
        areas = jnp.square(jnp.nan_to_num(points[..., 2]).ravel() * pitch * STRIDE)
        # Far cells come first, so that a person who fills the frame does not crowd out one behind.
        voters = jax.lax.top_k(chances * areas, min(_VOTERS, len(chances)))[1]
        chances, areas, votes = chances[voters], areas[voters], jnp.nan_to_num(points + offsets).reshape(-1, 3)[voters]
        gaps = sum((jnp.square(axis[:, None] - axis) for axis in votes.T), jnp.zeros(()))
        near = (gaps < _CLUSTER**2).astype(jnp.float32)

        def take(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            number, centres, weights, _ = state
            peak = jnp.matmul(near, weights, precision="highest").argmax()
            members = near[peak] * weights
            enough = ((members * areas).sum() > _LEAST_AREA) & (members.sum() > _LEAST_CELLS)
            centre = jnp.where(enough, (members[:, None] * votes).sum(axis=0) / members.sum(), jnp.nan)
            rest = jnp.where(gaps[peak] < (1.3 * _CLUSTER) ** 2, 0, weights)
            return number + enough, centres.at[number].set(centre), rest, members.sum() > _LEAST_CELLS

        start = (jnp.int32(0), jnp.full((most, 3), jnp.nan), chances, jnp.bool(True))
        return jax.lax.while_loop(lambda state: (state[0] < most) & state[3], take, start)[1]
