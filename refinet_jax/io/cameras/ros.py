"""ROS's CameraInfo, as a message or a calibration file, and OpenCV's files, which use much the same names."""

from collections.abc import Mapping
from typing import Any

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras.fields import ROW_MAJOR, Fields, pinhole

MATRIX = ("camera_matrix", "K", "mtx", "M")
WIDTH, HEIGHT = ("width", "image_width", "imgWidth"), ("height", "image_height", "imgHeight")
DISTORTION = (
    *(
        stem + end
        for stem in ("distortion", "dist")
        for end in ("coefficients", "coefficient", "coeffs", "coeff", "coefs")
    ),
    *("D", "coeffs", "dist", "disto", "distortion"),
)
TERMS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_REGION = ("x_offset", "y_offset", "width", "height")


def distortion(fields: Fields) -> tuple[float, ...]:
    """A lens's coefficients, listed or named one by one. There are none if the file has none."""
    if fields.has(*DISTORTION):
        stored = fields.get(*DISTORTION)
        if not isinstance(stored, Mapping) or not Fields(stored).has(*TERMS):
            return tuple(fields.numbers(*DISTORTION))
        fields = Fields(stored)
    return tuple(fields.number(name, default=0) for name in TERMS) if fields.has(*TERMS) else ()


def from_camera_info(fields: Mapping[str, Any], rectified: bool = False) -> Camera:
    """The camera of a CameraInfo's raw images (K and D) or `rectified` ones (P), after its binning and cropping."""
    info = Fields(fields)
    names = ("projection_matrix", "P") if rectified else MATRIX
    matrix = info.numbers(*names, count=12 if rectified else 9).reshape(3, -1)[:, :3]
    if not matrix.any():
        raise InputError(f"its {info.name(*names)} is all zeros: the camera was not calibrated")
    # librealsense's bags fill in the four intrinsics alone.
    matrix[2, 2] = matrix[2, 2] or 1
    fx, fy, cx, cy = pinhole(matrix, info.name(*names), ROW_MAJOR)

    left, top, width, height = 0.0, 0.0, info.number(*WIDTH), info.number(*HEIGHT)
    if info.has("roi"):
        roi = info.get("roi")
        region = Fields(roi if isinstance(roi, Mapping) else {name: getattr(roi, name, 0) for name in _REGION})
        if region.number("width", default=0):
            left, top, width, height = map(region.number, _REGION)
    across, down = (max(info.number(name, default=1), 1) for name in ("binning_x", "binning_y"))
    if (across, down) != (1, 1):
        width, height = width // across, height // down

    distorted = info.has(*DISTORTION, *TERMS) and not rectified
    model = ("distortion_model", "model") if info.has("coeffs") else ("distortion_model",)
    lens = "fisheye" if info.number("fisheye_model", default=0) else info.text(*model, default="")
    return Camera(
        fx / across,
        fy / down,
        (cx - left) / across,
        (cy - top) / down,
        width,  # type: ignore[arg-type]
        height,  # type: ignore[arg-type]
        distortion=distortion(info) if distorted else (),
        lens=(distorted and lens) or "opencv",
    )
