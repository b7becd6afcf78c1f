"""A baseline that reads no depth: 3D joints from the 2D pose alone, by a residual MLP (Martinez et al., 2017)."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from refinet_jax.geometry.camera import camera_from_pixel
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.geometry.views import View, transform
from refinet_jax.methods.base import Estimate, Frame, Labels, Network, Term, known, term
from refinet_jax.methods.heatmaps import check_kind, training_heatmaps
from refinet_jax.models.residual_mlp import ResidualMLP

_UNIT = 0.3  # metres


def _size(points: Float[Array, "J 2"]) -> Float[Array, ""]:
    return jnp.sqrt(jnp.nanvar(points, axis=0).sum() + 1e-8)


@dataclasses.dataclass(frozen=True)
class Lifter:
    heatmaps: str = "noisy"
    """Whose peaks it trains on: one of `heatmaps.KINDS`."""

    def __post_init__(self) -> None:
        check_kind(self.heatmaps)

    def network(self, skeleton: Skeleton) -> ResidualMLP:
        return ResidualMLP()

    @staticmethod
    def _seen(frame: Frame, pixels: Float[Array, "J 2"]) -> tuple[View, Float[Array, "J 2"]]:
        """A view of the keypoints' middle, and the keypoints in it."""
        view = View.aimed_at(camera_from_pixel(jnp.nanmean(pixels, axis=0), jnp.ones(()), frame.intrinsics))
        return view, view.from_pixels(pixels, frame.intrinsics)

    def example(
        self, skeleton: Skeleton, frame: Frame, labels: Labels, key: PRNGKeyArray
    ) -> tuple[tuple, Float[Array, "J 3"]]:
        view, flat = self._seen(frame, training_heatmaps(self.heatmaps, key, skeleton, frame, labels).pixels)
        pose = transform(view.axes, labels.joints - jnp.nanmean(labels.joints, axis=0))
        return (jnp.nan_to_num(flat / _size(flat)),), pose / _UNIT

    def losses(self, outputs: Float[Array, "B J 3"], poses: Float[Array, "B J 3"]) -> dict[str, Term]:
        return {"pose": term(jnp.square(outputs - jnp.nan_to_num(poses)).mean(axis=-1), known(poses))}

    def refine(self, network: Network, skeleton: Skeleton, frame: Frame, estimate: Estimate) -> Estimate:
        """The pose stands as far off as makes it look the size of the keypoints."""
        view, flat = self._seen(frame, estimate.pixels)
        pose = _UNIT * network(jnp.nan_to_num(flat / _size(flat)))
        seen = jnp.where(known(flat)[:, None], pose[:, :2], jnp.nan)
        place = jnp.append(-jnp.nanmean(seen, axis=0), view.distance * _size(seen) / _size(flat))
        return estimate._replace(xyz=transform(view.axes.T, pose + place))
