"""Camera files: Open3D's JSON."""

import json
from pathlib import Path
from typing import Any

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras.ros import from_camera_info
from refinet_jax.io.text import open_text

__all__ = ["from_camera_info", "read_camera", "write_camera"]

MAX_BYTES = 1_000_000

_EXAMPLE = '{"width": 640, "height": 480, "intrinsic_matrix": [fx, 0, 0, 0, fy, 0, cx, cy, 1]}'


def read_camera(path: Path) -> Camera:
    """The camera in a `PinholeCameraIntrinsic` or `PinholeCameraParameters` file."""
    with open_text(path, "camera file", MAX_BYTES) as file:
        try:
            return _from_open3d(json.load(file))
        except json.JSONDecodeError as error:
            raise InputError(f"it is not valid JSON ({error}); expected Open3D's {_EXAMPLE}") from error


def _from_open3d(stored: Any) -> Camera:
    try:
        stored = stored.get("intrinsic", stored)
        fx, zero1, zero2, skew, fy, zero3, cx, cy, one = map(float, stored["intrinsic_matrix"])
        width, height = float(stored["width"]), float(stored["height"])
    except KeyError as error:
        raise InputError(f"it has no {error}; expected Open3D's {_EXAMPLE}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"expected a size and nine numbers, as in Open3D's {_EXAMPLE}") from error
    if (zero1, zero2, skew, zero3, one) != (0, 0, 0, 0, 1):
        raise InputError("its intrinsic_matrix must be column-major with no skew: [fx, 0, 0, 0, fy, 0, cx, cy, 1]")
    if not (width.is_integer() and height.is_integer()):
        raise InputError(f"its width and height must be whole numbers, got {width:g}x{height:g}")
    return Camera(fx=fx, fy=fy, cx=cx, cy=cy, width=int(width), height=int(height))


def write_camera(path: Path, camera: Camera) -> None:
    matrix = [float(value) for value in (camera.fx, 0, 0, 0, camera.fy, 0, camera.cx, camera.cy, 1)]
    stored = {"width": camera.width, "height": camera.height, "intrinsic_matrix": matrix}
    path.write_text(json.dumps(stored) + "\n", encoding="utf-8")
