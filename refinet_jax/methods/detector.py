"""The 2D estimator: SimpleBaseline on a crop of the colour image, or of the depth map drawn in grey."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from refinet_jax.errors import InputError
from refinet_jax.geometry.boxes import Box, Heatmaps, all_cells, bilinear, bumps
from refinet_jax.geometry.camera import pixel_from_camera
from refinet_jax.geometry.lifting import body_depth, depth_at
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.geometry.views import transform
from refinet_jax.methods.augmentation import draw_variation, sometimes_walled
from refinet_jax.methods.base import Frame, Labels, Network, Term, known, term
from refinet_jax.models.simple_baseline import BLOCKS, STRIDE, SimpleBaseline

_IMAGENET_MEAN, _IMAGENET_SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_MARGIN = 1.35  # Joints stop short of the scalp, the fingers and the soles.
_SIGMA = 2 / 64  # of the crop's side
_GREY_REACH = 0.9  # The grey scale runs from this many metres before the body to as many behind it.


class HeatmapTargets(NamedTuple):
    values: Float[Array, "h w J"]
    counted: Bool[Array, "J"]


@dataclasses.dataclass(frozen=True)
class Detector:
    image: str = "color"
    """`color` or `depth`."""
    resnet: int = 50
    width: int = 256
    """The channels of the deconvolutions."""
    crop_size: int = 256
    pretrained: str = "timm/resnet50.a1_in1k"
    """The ResNet's first weights: a Hugging Face model, a safetensors file, or empty for random ones."""
    bgr: bool = False
    """Whether the network takes blue first, as some imported ones do."""
    variation: float = 1.0
    """How strongly crops are mirrored, turned, rescaled, moved and tinted; 0 switches that off."""

    def __post_init__(self) -> None:
        if self.image not in ("color", "depth"):
            raise InputError(f"the detector's image must be color or depth, got {self.image}")
        if self.resnet not in BLOCKS or self.crop_size % 32 or not self.crop_size:
            raise InputError(f"the detector needs a resnet of {list(BLOCKS)}, and a crop_size that 32 divides")

    @property
    def uses_color(self) -> bool:
        return self.image == "color"

    def network(self, skeleton: Skeleton) -> SimpleBaseline:
        return SimpleBaseline(len(skeleton), self.resnet, self.width)

    def _crop(self, frame: Frame, pixels: Array, box: Box, key: PRNGKeyArray | None = None) -> Float[Array, "S S 3"]:
        """The network's input for the person with these keypoints. A `key` varies its looks."""
        at = box.to_pixels(jnp.asarray(all_cells(self.crop_size)), self.crop_size)
        draws = jnp.zeros(5) if key is None else self.variation * jax.random.uniform(key, (5,), minval=-1)
        if self.uses_color:
            assert frame.color is not None
            image = bilinear(frame.color, at) / 255 * (1 + 0.1 * draws[:3] + 0.25 * draws[3]) + 0.05 * draws[4]
        else:
            depth = depth_at(frame.depth, at[..., 0], at[..., 1]) - body_depth(frame.depth, pixels, frame.intrinsics)
            if key is not None and self.variation:
                depth = sometimes_walled(jax.random.fold_in(key, 1), depth, jnp.float32(0.25))
            # Near is bright. Holes are as black as a far wall, so that a removed background changes nothing.
            image = jnp.nan_to_num(0.5 - 0.5 * (depth + 0.1 * draws[0]) / _GREY_REACH)[..., None]
        return (jnp.clip(image[..., ::-1] if self.bgr else image, 0, 1) - _IMAGENET_MEAN) / _IMAGENET_SPREAD

    def example(
        self, skeleton: Skeleton, frame: Frame, labels: Labels, key: PRNGKeyArray
    ) -> tuple[tuple, HeatmapTargets]:
        keys, size = jax.random.split(key, 3), self.crop_size // STRIDE
        variation = draw_variation(keys[0], skeleton, self.variation)
        pixels = pixel_from_camera(labels.joints[variation.order], frame.intrinsics)
        centre, axes = Box.around(pixels, _MARGIN)
        shift = 0.03 * self.variation * jax.random.normal(keys[1], (2,))
        box = Box(centre + transform(axes, shift), variation.in_plane[:2, :2] * axes[0, 0] * variation.scale)
        values = bumps(jnp.asarray(all_cells(size)), box.to_cells(pixels, size), _SIGMA * size)
        return (self._crop(frame, pixels, box, keys[2]),), HeatmapTargets(values, known(pixels))

    def losses(self, outputs: Float[Array, "B h w J"], targets: HeatmapTargets) -> dict[str, Term]:
        # The mean squared error, scaled so that blank heatmaps cost 1.
        errors = jnp.square(outputs - targets.values).mean(axis=(1, 2)) / (np.pi * _SIGMA**2)
        return {"heatmaps": term(errors, targets.counted)}

    def look(self, network: Network, frame: Frame, pixels: Float[Array, "K 2"]) -> Heatmaps:
        """The heatmaps of the person whom some rough keypoints, of any skeleton, point out."""
        box = Box.around(pixels, _MARGIN)
        return Heatmaps(network(self._crop(frame, pixels, box)), box)
