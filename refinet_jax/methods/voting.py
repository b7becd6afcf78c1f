"""RGB-D point-voxel voting (Ying & Zhao, 2021): points that carry heatmap values vote for the joints."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from refinet_jax.errors import InputError
from refinet_jax.geometry.boxes import bilinear
from refinet_jax.geometry.camera import camera_from_pixel, pixel_from_camera
from refinet_jax.geometry.neighbourhoods import sample_box
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.geometry.views import View, transform
from refinet_jax.methods.augmentation import draw_variation
from refinet_jax.methods.base import Estimate, Frame, Labels, Network, Term, known, term
from refinet_jax.methods.centres import keypoint_centre
from refinet_jax.methods.heatmaps import Drawing, check_kind, training_heatmaps
from refinet_jax.models.voting_net import Votes, VotingNet

_MARGIN = 0.4  # The box reaches this many metres past the keypoints, which may lack the head.
_LEAST_SPREAD = 0.01  # metres; votes that agree better than this are no surer for it


class _Cloud(NamedTuple):
    points: Float[Array, "N 3"]
    """From the centre, along the axes."""
    features: Float[Array, "N C"]
    mask: Bool[Array, "N"]
    centre: Float[Array, "3"]
    axes: Float[Array, "3 3"]
    """Rows: right, down and along the line of sight to the centre."""


@dataclasses.dataclass(frozen=True)
class Voting:
    points: int = 2048
    channels: tuple[int, ...] = (64, 64, 64, 128)
    grids: tuple[int, ...] = (32, 16, 16, 16)
    wide: int = 1024
    whole: tuple[int, ...] = (256, 128)
    head: tuple[int, ...] = (512, 256)
    span: float = 2.4
    """The side of the grids, in metres."""
    depth_reach: float = 1.0
    """Points farther than this before or behind the person, in metres, are background."""
    color: str = "heatmap"
    """What a point carries beside its place: `heatmap`, `rgb` or `none`."""
    heatmaps: str = "noisy"
    """The training heatmaps: one of `heatmaps.KINDS`."""
    radius_mm: float = 200.0
    huber_mm: float = 10.0
    closeness_weight: float = 200.0
    offset_weight: float = 0.01
    variation: float = 0.5
    """How strongly clouds are mirrored, rolled and rescaled; 0 switches that off."""

    def __post_init__(self) -> None:
        check_kind(self.heatmaps)
        if self.color not in ("heatmap", "rgb", "none"):
            raise InputError(f"color must be heatmap, rgb or none, got {self.color}")
        if len(self.channels) != len(self.grids) or min(self.grids, default=0) < 2:
            raise InputError("channels and grids need one number each for every block, and a grid needs 2 cells a side")

    @property
    def uses_color(self) -> bool:
        return self.color == "rgb"

    def network(self, skeleton: Skeleton) -> VotingNet:
        blocks = tuple(zip(self.channels, self.grids, strict=True))
        return VotingNet(len(skeleton), self.span, blocks, self.wide, self.whole, self.head)

    def _fuse(self, skeleton: Skeleton, frame: Frame, heatmaps: Drawing, key: PRNGKeyArray) -> _Cloud:
        """A uniform sample of the depth pixels in the person's box and near their depth, each with its features."""
        centre = keypoint_centre(skeleton, frame, heatmaps.pixels)
        middle, metre = pixel_from_camera(centre, frame.intrinsics), frame.intrinsics[:2] / centre[2]
        first = jnp.maximum(jnp.nanmin(heatmaps.pixels, axis=0) - _MARGIN * metre, middle - self.span / 2 * metre)
        last = jnp.minimum(jnp.nanmax(heatmaps.pixels, axis=0) + _MARGIN * metre, middle + self.span / 2 * metre)
        pixels, z, mask = sample_box(frame.depth, first, last, centre[2], self.depth_reach, key, self.points)
        if self.color == "rgb":
            assert frame.color is not None
            features = bilinear(frame.color, pixels) / 64 - 2
        else:
            features = heatmaps.at(pixels, metre) if self.color == "heatmap" else pixels[:, :0]
        axes = View.aimed_at(centre).axes
        return _Cloud(
            transform(axes, camera_from_pixel(pixels, z, frame.intrinsics) - centre), features, mask, centre, axes
        )

    def example(
        self, skeleton: Skeleton, frame: Frame, labels: Labels, key: PRNGKeyArray
    ) -> tuple[tuple, Float[Array, "J 3"]]:
        keys = jax.random.split(key, 3)
        cloud = self._fuse(skeleton, frame, training_heatmaps(self.heatmaps, keys[0], skeleton, frame, labels), keys[1])
        variation = draw_variation(keys[2], skeleton, self.variation)
        warp = variation.in_plane * variation.scale
        joints = transform(warp, transform(cloud.axes, labels.joints[variation.order] - cloud.centre))
        features = cloud.features[:, variation.order] if self.color == "heatmap" else cloud.features
        return (transform(warp, cloud.points), features, cloud.mask), joints

    def losses(self, votes: Votes, joints: Float[Array, "B J 3"]) -> dict[str, Term]:
        """The paper's three terms, whose weights are for millimetres."""

        def huber(metres: Array, axis: int) -> Array:
            return optax.huber_loss(1000 * metres, delta=self.huber_mm).mean(axis=axis)

        labelled, joints = known(joints) & votes.mask.any(axis=1, keepdims=True), jnp.nan_to_num(joints)
        offsets = joints.swapaxes(1, 2)[:, None] - votes.points[..., None]
        close = jnp.square(offsets).sum(axis=2) <= (self.radius_mm / 1000) ** 2
        pairs = votes.mask[..., None] & labelled[:, None]
        return {
            "joints": term(huber(votes.tally()[0] - joints, -1), labelled),
            "closeness": term(self.closeness_weight * jnp.square(jax.nn.sigmoid(votes.logits) - close), pairs),
            "offsets": term(self.offset_weight * huber(votes.offsets - offsets, 2), pairs),
        }

    def refine(self, network: Network, skeleton: Skeleton, frame: Frame, estimate: Estimate) -> Estimate:
        # A fixed key: the same frame always gives the same joints.
        cloud = self._fuse(skeleton, frame, Drawing(estimate.pixels, given=estimate.heatmaps), jax.random.key(0))
        joints, variance = network(cloud.points, cloud.features, cloud.mask).tally()
        return estimate._replace(
            xyz=cloud.centre + transform(cloud.axes.T, joints),
            doubt=jnp.sqrt(variance + _LEAST_SPREAD**2),
            presence=estimate.presence * cloud.mask.any(),
        )
