"""The default model's pose module: a crop around one person, with any of their keypoints or none, to every joint."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from refinet_jax.geometry.camera import camera_from_pixel, pixel_from_camera
from refinet_jax.geometry.lifting import depth_at, in_image
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.geometry.views import View, transform
from refinet_jax.methods.augmentation import draw_variation, sometimes_walled
from refinet_jax.methods.base import Estimate, Frame, Labels, Network, Term, distance, known, term
from refinet_jax.methods.centres import body_centre, keypoint_centre
from refinet_jax.methods.mistakes import detect
from refinet_jax.models.pose_net import PoseNet, PoseOutputs, cell_centres

_ASTRAY = 0.9  # A crop aimed farther than this from a person's centre, in metres, is not a crop of them.
_AGREEMENT = 0.25  # Two looks that put a joint farther apart than this mean different limbs.


def _decoy(key: PRNGKeyArray, frame: Frame, people: Float[Array, "people 3"]) -> Float[Array, "3"]:
    """A point just inside something that is not a person, near things first; NaN if the frame has none."""
    draws = jax.random.uniform(key, (12, 3))
    pixels = draws[:, :2] * np.array(frame.depth.shape[::-1])
    points = camera_from_pixel(pixels, depth_at(frame.depth, *pixels.T) + 0.1, frame.intrinsics)
    clear = known(points) & ~(distance(points[:, None] - people) < _ASTRAY).any(axis=1)
    rank = jnp.where(clear, points[:, 2] * (1 + draws[:, 2]) + 3 * points[:, 1], jnp.inf)
    return jnp.where(clear.any(), points[rank.argmin()], jnp.nan)


class PoseTargets(NamedTuple):
    joints: Float[Array, "J 3"]
    weights: Float[Array, "J"]
    present: Bool[Array, ""]


@dataclasses.dataclass(frozen=True)
class Pose:
    crop_size: int = 96
    crop_metres: float = 2.4
    widths: tuple[int, ...] = (64, 96, 160)
    depths: tuple[int, ...] = (2, 4, 2)
    joint_width: int = 128
    joint_depth: int = 2
    variation: float = 0.5
    """How strongly bodies are mirrored and rolled; 0 switches that off."""
    without_keypoints: float = 0.3
    """The share of training examples that have no keypoints."""
    decoys: float = 0.08
    """The share that are aimed at something else than a person, where the frame has such a thing."""

    def network(self, skeleton: Skeleton) -> PoseNet:
        twins = range(len(skeleton)) if skeleton.mirror is None else skeleton.mirror.tolist()
        return PoseNet(self.crop_metres, tuple(twins), self.widths, self.depths, self.joint_width, self.joint_depth)

    def example(self, skeleton: Skeleton, frame: Frame, labels: Labels, key: PRNGKeyArray) -> tuple[tuple, PoseTargets]:
        keys = jax.random.split(key, 6)
        bare, decoyed, looseness = jax.random.uniform(keys[0], (3,))
        centre = body_centre(skeleton, labels.joints)
        true_pixels = pixel_from_camera(labels.joints, frame.intrinsics)
        pixels = detect(keys[1], skeleton, labels.joints, labels.visible, frame.intrinsics)
        target = keypoint_centre(skeleton, frame, jnp.where(bare < self.without_keypoints, jnp.nan, pixels))
        # With no keypoints, the crop is aimed by the finder or by an earlier pass.
        found = centre + (0.02 + 0.14 * looseness**2) * jax.random.normal(keys[2], (3,))
        pixels, target = jnp.where(known(target), pixels, jnp.nan), jnp.where(known(target), target, found)

        variation = draw_variation(keys[3], skeleton, self.variation)

        def aim(point: Float[Array, "3"]) -> View:
            view = View.aimed_at(point)
            return view._replace(axes=transform(view.axes.T, variation.in_plane))

        view = aim(target)
        joints = view.from_camera(labels.joints)[variation.order]
        keypoints = view.from_pixels(pixels, frame.intrinsics)[variation.order]
        decoy = _decoy(keys[4], frame, jnp.vstack([centre, body_centre(skeleton, labels.others)]))
        target = jnp.where((decoyed < self.decoys) & known(decoy), decoy, target)
        depth, in_frame = aim(target).crop(frame.depth, frame.intrinsics, self.crop_size, self.crop_metres)
        depth = jnp.where(in_frame, sometimes_walled(keys[5], depth, jnp.nanmax(joints[:, 2])), jnp.nan)

        present = distance(target - centre) < _ASTRAY
        framed = in_image(frame.depth, *true_pixels.T)[variation.order]
        weights = present * known(joints) * np.where(skeleton.limbs, 1, 0.3) * jnp.where(framed, 1, 0.4)
        return (depth, in_frame, keypoints), PoseTargets(jnp.nan_to_num(joints), weights, present)

    def losses(self, outputs: PoseOutputs, targets: PoseTargets) -> dict[str, Term]:
        errors = distance(outputs.joints - targets.joints)
        # Each cell near a joint should take part in its vote, and vote well.
        true = targets.joints.swapaxes(1, 2)[..., None]
        centres = cell_centres(round(outputs.votes.shape[-1] ** 0.5), self.crop_metres)
        wanted = jax.nn.softmax(-0.5 * jnp.square((true[:, :2] - centres[:, None]) / 0.13).sum(axis=1))
        votes = (wanted * (3 * distance(outputs.votes - true, axis=1) - 0.1 * outputs.log_weights)).sum(axis=-1)
        # Least at the root mean square error, but for a bound on the pull of outliers.
        ratio = jax.lax.stop_gradient(errors) * jnp.exp(-outputs.log_sigma)
        sigma = optax.huber_loss(ratio, delta=3.0) + outputs.log_sigma
        presence = optax.sigmoid_binary_cross_entropy(outputs.presence, targets.present)
        return {
            "joints": term(10 * errors, targets.weights),
            "voted": term(4 * distance(outputs.voted - targets.joints), targets.weights),
            "votes": term(votes, targets.weights),
            "sigma": term(0.1 * sigma, targets.weights),
            "presence": term(0.3 * presence, jnp.ones_like(presence)),
        }

    def refine(self, network: Network, skeleton: Skeleton, frame: Frame, estimate: Estimate) -> Estimate:
        """Aims at the keypoints or, with none, at the joints so far. A second look is mirrored, and joins the first."""
        target = keypoint_centre(skeleton, frame, estimate.pixels)
        view = View.aimed_at(jnp.where(known(estimate.pixels).any(), target, body_centre(skeleton, estimate.xyz)))
        again, order = ~jnp.isnan(estimate.sigma[0]), jnp.arange(len(skeleton))
        if skeleton.mirror is not None:
            view = view._replace(axes=view.axes.at[0].multiply(jnp.where(again, -1, 1)))
            order = jnp.where(again, skeleton.mirror, order)
        crop = view.crop(frame.depth, frame.intrinsics, self.crop_size, self.crop_metres)
        outputs = network(*crop, view.from_pixels(estimate.pixels[order], frame.intrinsics))
        look = estimate._replace(
            xyz=view.to_camera(outputs.joints[order]),
            sigma=jnp.exp(outputs.log_sigma[order]),
            presence=jax.nn.sigmoid(outputs.presence),
        )
        return jax.tree.map(lambda joined, alone: jnp.where(again, joined, alone), _join(estimate, look), look)


def _join(first: Estimate, second: Estimate) -> Estimate:
    """Averages two looks by their sigmas. Where they disagree, the one that is surer of the whole body decides."""
    share = first.sigma**2 / (first.sigma**2 + second.sigma**2)
    surer = jnp.log(second.sigma / first.sigma).mean() < 0
    share = jnp.where(distance(second.xyz - first.xyz) < _AGREEMENT, share, surer)
    xyz = first.xyz + share[:, None] * (second.xyz - first.xyz)
    return second._replace(xyz=xyz, sigma=first.sigma + share * (second.sigma - first.sigma))
