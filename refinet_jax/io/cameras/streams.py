"""All that a camera file says, and which of its cameras took the frames."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera

Size = tuple[int, int]
"""Width and height."""


@dataclasses.dataclass(frozen=True)
class Streams:
    """A device's cameras, one for each resolution. A camera that its file does not call colour counts as depth."""

    depth: Sequence[Camera] = ()
    color: Sequence[Camera] = ()
    color_from_depth: Float[np.ndarray, "4 4"] | None = None
    depth_unit: float | None = None
    fps: float | None = None
    unsized_color: bool = False
    """Whether the file has a colour camera that was left out, since its size is not known."""


def rigid(rotation: Float[np.ndarray, "3 3"], translation: Float[np.ndarray, "3"]) -> Float[np.ndarray, "4 4"]:
    return np.vstack([np.column_stack([rotation, translation]), [0, 0, 0, 1]])


def _sizes(cameras: Sequence[Camera]) -> str:
    return ", ".join(dict.fromkeys(f"{camera.width}x{camera.height}" for camera in cameras))


def _matching(cameras: Sequence[Camera], size: Size | None) -> list[Camera]:
    return list(dict.fromkeys(camera for camera in cameras if size in (None, (camera.width, camera.height))))


def pick(cameras: Sequence[Camera], size: Size | None, images: str) -> Camera:
    """The one camera for `images` of this size."""
    found = _matching(cameras, size)
    if not cameras:
        raise InputError(f"it has no camera for {images}")
    if size and not found:
        raise InputError(f"{images} are {size[0]}x{size[1]} but the camera is for {_sizes(cameras)}")
    if found[1:] and size:
        raise InputError(f"it has {len(found)} different cameras for {_sizes(found)}: keep only the one for {images}")
    if found[1:]:
        raise InputError(f"it has cameras for {_sizes(found)}: give the size of {images}")
    return found[0]


def choose(
    streams: Streams, size: Size | None, aligned: bool | None, color_size: Size | None, keypoints_in: str | None
) -> Camera:
    """The frames' camera, with a colour camera exactly if the keypoints are in that one's pixels."""
    if keypoints_in not in (None, "depth", "color"):
        raise InputError(f"keypoints_in is depth or color, got {keypoints_in!r}")
    if aligned is None:
        as_depth, as_color = _matching(streams.depth, size), _matching(streams.color, size)
        if size and as_depth and as_color and as_depth != as_color:
            raise InputError(
                f"its depth and colour cameras are both for {_sizes(as_depth)}, and differ: say --aligned=yes if the"
                " depth frames were aligned to colour, or else --aligned=no"
            )
        if size and not as_depth and not as_color:
            pick([*streams.depth, *streams.color], size, "the depth frames")
        aligned = not as_depth
    camera = pick(streams.color if aligned and streams.color else streams.depth, size, "the depth frames")
    if keypoints_in == "depth" or (aligned and color_size in (None, (camera.width, camera.height))):
        return camera

    extrinsics = np.eye(4) if aligned else streams.color_from_depth
    if streams.unsized_color and not streams.color and (keypoints_in or extrinsics is not None):
        raise InputError(
            "its colour camera states no size, and is not for the depth frames': give --color_size, such as 1920x1080,"
            " or --keypoints_in=depth if the keypoints are in the depth frames' pixels"
        )
    if keypoints_in is None and (extrinsics is None or (color_size is None and len(set(streams.color)) != 1)):
        return camera
    if not streams.color:
        raise InputError(
            "it has no colour camera: give --color_camera and --extrinsics, or say --aligned=yes if the depth frames"
            " were aligned to colour at its full size"
        )
    color = pick(streams.color, color_size, "the colour images (--color_size)")
    if extrinsics is None:
        raise InputError("it does not say where the colour camera is: give --extrinsics, from depth to colour")
    return dataclasses.replace(camera, color=color, color_from_depth=tuple(map(tuple, extrinsics)))
