"""RefiNet (D'Eusanio et al., 2023): three modules that each learn to take noise off labels. Any may be left out."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from refinet_jax.geometry.camera import camera_from_pixel, pixel_from_camera
from refinet_jax.geometry.lifting import body_depth, lift, nearest_surface
from refinet_jax.geometry.neighbourhoods import Cubes, sample_neighbourhoods
from refinet_jax.geometry.patches import crop_patches, standardise
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.geometry.views import transform
from refinet_jax.methods.augmentation import Variation, draw_variation
from refinet_jax.methods.base import Estimate, Frame, Labels, Network, Term, known, term
from refinet_jax.methods.mistakes import draw_misses
from refinet_jax.models.patch_cnn import PatchCNN
from refinet_jax.models.pointnet import PointNet
from refinet_jax.models.residual_mlp import ResidualMLP

PAPER_PIXEL = 3 / 285.7
"""Metres that a pixel covers on a person in ITOP. It scales the paper's pixel sizes to other cameras and distances."""

_REACH = 1.0  # A depth farther than this from the body's, in metres, is not on the body.
_STEP = 0.35  # A depth this far behind both the body and a surface right beside it is a backdrop.
_FEWEST_MEASURED = 3  # Fewer joints on the body than this are not a person.
# The units of the networks' inputs and outputs: paper pixels for A, metres for B and C.
_A_OFFSET, _B_POSE, _B_OFFSET, _C_POINTS, _C_OFFSET = 3.0, 0.4, 0.1, 0.1, 0.04


def place(frame: Frame, pixels: Float[Array, "J 2"]) -> Estimate:
    """Lifts keypoints. One just off the body takes the depth beside it; one farther off, that of the other joints."""
    z = lift(frame.depth, pixels, frame.intrinsics)[:, 2]
    body = body_depth(frame.depth, pixels, frame.intrinsics)
    beside = nearest_surface(frame.depth, pixels, frame.intrinsics)
    on_backdrop = z > jnp.maximum(body, beside) + _STEP
    z = jnp.where((jnp.abs(z - body) < _REACH) & ~on_backdrop, z, beside)
    measured = jnp.abs(z - body) < _REACH
    middle = jnp.nan_to_num(jnp.nanmedian(jnp.where(measured, z, jnp.nan)), nan=body)
    xyz = camera_from_pixel(pixels, jnp.where(measured, z, middle), frame.intrinsics)
    xyz = jnp.where(known(xyz)[:, None], xyz, jnp.nan)
    presence = (measured.sum() >= min(_FEWEST_MEASURED, len(pixels))).astype(jnp.float32)
    return Estimate(pixels, xyz, measured, jnp.full_like(z, jnp.nan), presence)


def noisy_pixels(frame: Frame, joints: Float[Array, "J 3"], sigma: Array | float, key: PRNGKeyArray) -> Array:
    """The joints' pixels plus Gaussian noise of `sigma` paper pixels."""
    noise = sigma * PAPER_PIXEL * jax.random.normal(key, (len(joints), 2))
    return pixel_from_camera(joints, frame.intrinsics) + noise * frame.intrinsics[:2] / jnp.nanmean(joints[:, 2])


class Offsets(NamedTuple):
    values: Float[Array, "J D"]
    mask: Bool[Array, "J"]


@dataclasses.dataclass(frozen=True)
class _Module:
    variation: float = 1.0
    """How strongly bodies are mirrored, turned and rescaled; 0 switches that off."""
    hidden_joints: bool = False
    """Whether hidden joints count in the loss. The paper leaves them out."""
    noise_tail: float = 0.0
    """Each joint's noise is multiplied by a log-normal factor with this spread. The paper's is plain Gaussian."""

    def _tail(self, key: PRNGKeyArray, count: int) -> Float[Array, "J 1"]:
        return jnp.exp(self.noise_tail * jax.random.normal(key, (count, 1)))

    def _vary(self, key: PRNGKeyArray, skeleton: Skeleton, labels: Labels) -> tuple[Variation, Array, Array]:
        """A variation, and in its order the labelled joints and which of them count."""
        variation = draw_variation(key, skeleton, self.variation)
        return variation, labels.joints[variation.order], (labels.visible | self.hidden_joints)[variation.order]

    def losses(self, outputs: Float[Array, "B J D"], targets: Offsets) -> dict[str, Term]:
        mask = targets.mask & known(targets.values)
        return {"offsets": term(jnp.square(outputs - jnp.nan_to_num(targets.values)).mean(axis=-1), mask)}


@dataclasses.dataclass(frozen=True)
class _FromKeypoints(_Module):
    noise_px: float = 3.0
    missing: float = 0.25
    """The share of people who lose some of their keypoints."""

    def _keypoints(self, skeleton: Skeleton, frame: Frame, joints: Array, key: PRNGKeyArray) -> Float[Array, "J 2"]:
        keys = jax.random.split(key, 4)
        pixels = noisy_pixels(frame, joints, self.noise_px * self._tail(keys[0], len(joints)), keys[1])
        missed = jax.random.bernoulli(keys[2], self.missing) & draw_misses(keys[3], skeleton)
        return jnp.where(missed[:, None], jnp.nan, pixels)


@dataclasses.dataclass(frozen=True)
class ModuleA(_FromKeypoints):
    """Moves each keypoint in the image, from the depth patch around it."""

    patch_size: int = 40
    stacked: bool = True

    def network(self, skeleton: Skeleton) -> PatchCNN:
        return PatchCNN(self.stacked)

    def _inputs(self, frame: Frame, pixels: Array, warp: Float[Array, "2 2"]) -> tuple[tuple, Float[Array, "2"]]:
        """The network's inputs, and the size of a paper pixel in this frame's."""
        body = body_depth(frame.depth, pixels, frame.intrinsics)
        step = PAPER_PIXEL * frame.intrinsics[:2] / body
        patches = standardise(crop_patches(frame.depth, pixels, warp * step, self.patch_size), body, _REACH / 2)
        return (patches, known(pixels * step)), step

    def example(self, skeleton: Skeleton, frame: Frame, labels: Labels, key: PRNGKeyArray) -> tuple[tuple, Offsets]:
        vary_key, noise_key = jax.random.split(key)
        variation, joints, counted = self._vary(vary_key, skeleton, labels)
        pixels = self._keypoints(skeleton, frame, joints, noise_key)
        turn = variation.in_plane[:2, :2]
        inputs, step = self._inputs(frame, pixels, turn / variation.scale)
        offsets = transform(turn * variation.scale, (pixel_from_camera(joints, frame.intrinsics) - pixels) / step)
        return inputs, Offsets(offsets / _A_OFFSET, counted)

    def refine(self, network: Network, skeleton: Skeleton, frame: Frame, estimate: Estimate) -> Estimate:
        inputs, step = self._inputs(frame, estimate.pixels, jnp.eye(2))
        return place(frame, estimate.pixels + _A_OFFSET * step * network(*inputs))


@dataclasses.dataclass(frozen=True)
class ModuleB(_FromKeypoints):
    """Moves the lifted joints in 3D, from the skeleton as a whole, and fills in the missing ones."""

    def network(self, skeleton: Skeleton) -> ResidualMLP:
        return ResidualMLP()

    @staticmethod
    def _centred(xyz: Float[Array, "J 3"]) -> tuple[Float[Array, "J 3"], Float[Array, "3"]]:
        """Joints from the pose's centre, the missing ones at zero, and that centre."""
        centre = jnp.append(jnp.nanmean(xyz[:, :2], axis=0), jnp.nanmedian(xyz[:, 2]))
        return jnp.nan_to_num(xyz - centre), centre

    def example(self, skeleton: Skeleton, frame: Frame, labels: Labels, key: PRNGKeyArray) -> tuple[tuple, Offsets]:
        vary_key, noise_key = jax.random.split(key)
        variation, joints, counted = self._vary(vary_key, skeleton, labels)
        lifted = place(frame, self._keypoints(skeleton, frame, joints, noise_key))
        # The body turns, but lifting errors run along the line of sight whichever way it faces.
        middle = jnp.nanmean(joints, axis=0)
        joints, xyz = (transform(variation.in_plane, points - middle) for points in (joints, lifted.xyz))
        varied = transform(variation.turn * variation.scale, joints)
        xyz += varied - joints
        z = jnp.where(lifted.measured, xyz[:, 2], jnp.nanmedian(jnp.where(lifted.measured, xyz[:, 2], jnp.nan)))
        pose, centre = self._centred(xyz.at[:, 2].set(jnp.where(known(xyz), z, jnp.nan)))
        return (pose / _B_POSE,), Offsets((varied - centre - pose) / _B_OFFSET, counted)

    def refine(self, network: Network, skeleton: Skeleton, frame: Frame, estimate: Estimate) -> Estimate:
        pose, centre = self._centred(estimate.xyz)
        return estimate._replace(xyz=centre + pose + _B_OFFSET * network(pose / _B_POSE))


@dataclasses.dataclass(frozen=True)
class ModuleC(_Module):
    """Moves each joint in 3D, from the points around it."""

    noise_mm: float = 42.0
    cube_mm: tuple[int, ...] = (200, 250, 300, 350)
    fewest_points: int = 32
    most_points: int = 512

    def network(self, skeleton: Skeleton) -> PointNet:
        return PointNet()

    def _inputs(self, frame: Frame, xyz: Float[Array, "J 3"], key: PRNGKeyArray) -> tuple[Array, Array]:
        cubes = Cubes(tuple(side / 1000 for side in self.cube_mm), self.fewest_points, self.most_points)
        points, mask, _ = sample_neighbourhoods(frame.depth, frame.intrinsics, xyz, key, cubes)
        return points / _C_POINTS, mask

    def example(self, skeleton: Skeleton, frame: Frame, labels: Labels, key: PRNGKeyArray) -> tuple[tuple, Offsets]:
        keys = jax.random.split(key, 4)
        variation, joints, counted = self._vary(keys[0], skeleton, labels)
        noise = self.noise_mm / 1000 * self._tail(keys[1], len(joints)) * jax.random.normal(keys[2], joints.shape)
        points, mask = self._inputs(frame, jnp.where(counted[:, None], joints + noise, jnp.nan), keys[3])
        warp = variation.in_plane * variation.scale
        return (transform(warp, points), mask), Offsets(transform(warp, -noise) / _C_OFFSET, mask.any(axis=1))

    def refine(self, network: Network, skeleton: Skeleton, frame: Frame, estimate: Estimate) -> Estimate:
        # A fixed key: the same frame always gives the same joints.
        offsets = network(*self._inputs(frame, estimate.xyz, jax.random.key(0)))
        return estimate._replace(xyz=estimate.xyz + _C_OFFSET * offsets)
