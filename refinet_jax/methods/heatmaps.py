"""Heatmaps that are drawn from keypoints or labels, and the errors that make them look like a 2D estimator's."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from refinet_jax.errors import InputError
from refinet_jax.geometry.boxes import Heatmaps, all_cells, bumps
from refinet_jax.geometry.camera import Intrinsics, pixel_from_camera
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.methods.base import Frame, Labels, known
from refinet_jax.methods.mistakes import detect

KINDS = ("noisy", "measured", "clean", "predicted")
"""Training heatmaps: the labels with built-in errors, with a 2D estimator's or with none; or that estimator's own."""

SIGMA = 0.07
"""A clean heatmap's width in metres at the person's distance: 2 cells of 64 over a standing adult."""


class Errors(NamedTuple):
    """How one person's heatmaps differ from clean ones. Lengths are metres at their distance."""

    swapped: Float[Array, "J"]
    """1 where the peak lies on the joint's twin."""
    across: Float[Array, "J"]
    down: Float[Array, "J"]
    height: Float[Array, "J"]
    sigma: Float[Array, "J"]
    echo: Float[Array, "J"]
    """The heatmap's value on the one of the twins that the peak is not on."""


class Drawing(NamedTuple):
    """Each joint's heatmap as a Gaussian on its keypoint, and perhaps a weaker one on the other side of the body."""

    pixels: Float[Array, "J 2"]
    height: Float[Array, "J"] | float = 1.0
    sigma: Float[Array, "J"] | float = SIGMA
    echo: Float[Array, "J"] | float = 0.0
    echo_pixels: Float[Array, "J 2"] | None = None
    given: Heatmaps | None = None
    """A 2D estimator's heatmaps, which take the drawing's place for the joints that it knows."""

    def at(self, pixels: Float[Array, "N 2"], metre: Float[Array, "2"]) -> Float[Array, "N J"]:
        """The values at some pixels, where a `metre` on the person is so many pixels wide and high."""
        values = self.height * bumps(pixels / metre, self.pixels / metre, self.sigma)
        if self.echo_pixels is not None:
            values = jnp.maximum(values, self.echo * bumps(pixels / metre, self.echo_pixels / metre, self.sigma))
        if self.given is None:
            return values
        return jnp.where(jnp.isnan(self.given.values[0, 0]), values, self.given.at(pixels))


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise InputError(f"heatmaps must be one of {', '.join(KINDS)}, got {kind}")


def _places(skeleton: Skeleton, joints: Float[Array, "J 3"], intrinsics: Intrinsics) -> tuple[Array, Array, Array]:
    """The joints' pixels, their twins' pixels, and the pixels in a metre."""
    pixels = pixel_from_camera(joints, intrinsics)
    twins = pixels if skeleton.mirror is None else pixels[skeleton.mirror]
    return pixels, jnp.where(jnp.isnan(twins), pixels, twins), intrinsics[:2] / jnp.nanmean(joints[:, 2])


def measure(skeleton: Skeleton, joints: Float[Array, "J 3"], intrinsics: Intrinsics, heatmaps: Heatmaps) -> Errors:
    """The errors with which `training_heatmaps` draws something like these heatmaps from these joints."""
    own, twins, metre = _places(skeleton, joints, intrinsics)
    peaks, height = heatmaps.peaks()
    swapped = jnp.linalg.norm(peaks - twins, axis=-1) < 0.5 * jnp.linalg.norm(peaks - own, axis=-1)
    near, far = jnp.where(swapped[:, None], twins, own), jnp.where(swapped[:, None], own, twins)
    # A Gaussian is above half its height over 2 ln 2 pi sigma^2. Only the half nearer to its own twin counts.
    size = len(heatmaps.values)
    cells = heatmaps.box.to_pixels(jnp.asarray(all_cells(size)), size)[..., None, :]
    mine = jnp.square(cells - near).sum(axis=-1) <= jnp.square(cells - far).sum(axis=-1)
    apart = jnp.linalg.norm((own - twins) / metre, axis=-1) > 3 * SIGMA
    cell_area = jnp.square(heatmaps.box.axes[0]).sum() / size**2 / metre.prod()
    area = ((heatmaps.values > height / 2) & (mine | ~apart)).sum(axis=(0, 1)) * cell_area
    sigma = jnp.sqrt(jnp.maximum(area, cell_area) / (2 * np.log(2) * np.pi))
    echo = jnp.maximum(jnp.diagonal(heatmaps.at(far)), 0) * apart
    across, down = ((peaks - near) / metre).T
    return Errors(swapped * 1.0, across, down, jnp.maximum(height, 0), sigma, echo)


def training_heatmaps(kind: str, key: PRNGKeyArray, skeleton: Skeleton, frame: Frame, labels: Labels) -> Drawing:
    """One of `KINDS`. Measured errors, or the estimator's keypoints and heatmaps, come in `labels.detected`."""
    own, twins, metre = _places(skeleton, labels.joints, frame.intrinsics)
    if kind == "clean":
        return Drawing(own)
    if kind == "predicted":
        return Drawing(labels.detected[0], given=labels.detected[1])
    if kind == "measured":
        errors = labels.detected
        swapped = errors.swapped[:, None] > 0.5
        pixels = jnp.where(swapped, twins, own) + metre * jnp.stack([errors.across, errors.down], axis=-1)
        return Drawing(pixels, errors.height, errors.sigma, errors.echo, jnp.where(swapped, own, twins))
    # Half are drawn as a detector's keypoints are. The rest are lower, wider and less sure of the side.
    keys = jax.random.split(key, 3)
    pixels = detect(keys[0], skeleton, labels.joints, labels.visible, frame.intrinsics)
    blur = jnp.maximum(jax.random.uniform(keys[1], minval=-1), 0)
    lower, wider, echo = blur * jax.random.uniform(keys[2], (3, len(skeleton)))
    height = 1 - 0.9 * lower
    return Drawing(pixels, height, SIGMA * (1 + 0.7 * wider), height * echo**2 * known(pixels), twins)
