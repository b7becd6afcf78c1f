"""Reading a depth map in NumPy, for code that runs outside a compiled step. `lifting` does so inside one."""

import numpy as np
from jaxtyping import Float, Int, Num, Shaped

from refinet_jax.geometry.camera import NEAREST_DEPTH
from refinet_jax.geometry.lifting import FARTHEST_DEPTH


def metres(depth: Num[np.ndarray, "*n"]) -> Float[np.ndarray, "*n"]:
    """Whole millimetres or float metres as metres, with NaN at holes."""
    z = depth.astype(np.float32) * np.float32(1 if depth.dtype.kind == "f" else 0.001)
    return np.where((z > NEAREST_DEPTH) & (z < FARTHEST_DEPTH), z, np.nan)


def flat_index(pixels: Float[np.ndarray, "*n 2"], width: int, height: int) -> Int[np.ndarray, "*n"]:
    """Where the nearest pixels are in a flattened image; -1 outside it."""
    column, row = np.floor(pixels[..., 0] + 0.5), np.floor(pixels[..., 1] + 0.5)
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    return np.where(inside, row.astype(float) * width + column, -1).astype(np.intp)


def take(image: Shaped[np.ndarray, "H W *c"], index: Int[np.ndarray, "*n"]) -> Shaped[np.ndarray, "..."]:
    values = image.reshape(-1, *image.shape[2:]).take(index, axis=0)
    values[index < 0] = 0
    return values


def metres_at(depth: Num[np.ndarray, "H W"], pixels: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n"]:
    """The depth at the nearest pixels; NaN at holes, outside the image and for NaN."""
    return metres(take(depth, flat_index(pixels, depth.shape[1], depth.shape[0])))


def lower_median(values: Float[np.ndarray, "*n K"]) -> Float[np.ndarray, "*n"]:
    """The middle one of the values that are not NaN, and so never half way between a body and a wall."""
    middle = np.maximum(np.isfinite(values).sum(axis=-1, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.sort(values, axis=-1), middle, axis=-1)[..., 0]
