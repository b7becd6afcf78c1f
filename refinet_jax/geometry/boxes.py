"""Square crops of an image around a person, and heatmaps that lie over them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num


def bilinear(image: Num[Array, "H W C"], pixels: Float[Array, "*n 2"]) -> Float[Array, "*n C"]:
    """The image between its pixels, taken as zero outside it and at a NaN pixel."""
    height, width, channels = image.shape
    first, total = jnp.floor(pixels), jnp.zeros(())
    for corner in np.ndindex(2, 2):
        at = first + np.array(corner)
        inside = ((at >= 0) & (at < np.array([width, height]))).all(axis=-1)
        weight = jnp.where(inside, (1 - jnp.abs(pixels - at)).prod(axis=-1), 0)
        index = jnp.where(inside, at[..., 1] * width + at[..., 0], 0).astype(jnp.int32)
        total += weight[..., None] * jnp.take(image.reshape(-1, channels), index, axis=0, mode="clip")
    return total


class Box(NamedTuple):
    """A square in an image. On a grid of `size` cells a side, cell `size / 2` lies on its centre."""

    centre: Float[Array, "2"]
    axes: Float[Array, "2 2"]
    """Rows: its sides to the right and down, in pixels. They are perpendicular, and perhaps turned or mirrored."""

    @classmethod
    def around(cls, pixels: Float[Array, "J 2"], margin: float) -> "Box":
        """Upright, and `margin` times as wide as the keypoints' larger extent."""
        first, last = jnp.nanmin(pixels, axis=0), jnp.nanmax(pixels, axis=0)
        return cls((first + last) / 2, margin * jnp.maximum((last - first).max(), 1) * jnp.eye(2))

    def to_pixels(self, cells: Float[Array, "*n 2"], size: int) -> Float[Array, "*n 2"]:
        return self.centre + ((cells[..., None] / size - 0.5) * self.axes).sum(axis=-2)

    def to_cells(self, pixels: Float[Array, "*n 2"], size: int) -> Float[Array, "*n 2"]:
        along = ((pixels - self.centre)[..., None, :] * self.axes).sum(axis=-1)
        return (along / jnp.square(self.axes).sum(axis=-1) + 0.5) * size


def all_cells(size: int) -> Float[np.ndarray, "size size 2"]:
    """Each cell's column and row."""
    return np.stack(np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2), axis=-1)


def bumps(points: Float[Array, "*n 2"], centres: Float[Array, "J 2"], sigma: Array | float) -> Float[Array, "*n J"]:
    """Gaussians of height 1 at the points. A NaN centre has none."""
    squares = sum(jnp.square(points[..., axis, None] - centres[:, axis]) for axis in range(2))
    return jnp.nan_to_num(jnp.exp(-0.5 * squares / sigma**2))


class Heatmaps(NamedTuple):
    values: Float[Array, "size size J"]
    box: Box

    def at(self, pixels: Float[Array, "*n 2"]) -> Float[Array, "*n J"]:
        """The heatmaps as if they were upsampled bilinearly to the image."""
        return bilinear(self.values, self.box.to_cells(pixels, len(self.values)))

    def peaks(self) -> tuple[Float[Array, "J 2"], Float[Array, "J"]]:
        """Each heatmap's highest point in the image's pixels, and its height.

        Between cells, the peak is that of the Gaussian through the highest cell and its neighbours on each axis.
        """
        size, _, joints = self.values.shape
        row, column = jnp.divmod(self.values.reshape(-1, joints).argmax(axis=0), size)
        logs = jnp.log(jnp.maximum(jnp.pad(self.values, ((1, 1), (1, 1), (0, 0)), "reflect"), 1e-6))

        def shift(across: int, down: int) -> Float[Array, "J"]:
            before, peak, after = (
                logs[row + 1 + k * down, column + 1 + k * across, np.arange(joints)] for k in (-1, 0, 1)
            )
            return 0.5 * (after - before) / jnp.maximum(2 * peak - before - after, 1e-6)

        cells = jnp.stack([column + shift(1, 0), row + shift(0, 1)], axis=-1)
        return self.box.to_pixels(cells, size), self.values.max(axis=(0, 1))
