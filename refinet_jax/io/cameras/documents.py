"""Cameras among named fields, from JSON, YAML or a table: Open3D's, ROS's, OpenCV's and RealSense's."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras import azure, ros
from refinet_jax.io.cameras.fields import COLUMN_MAJOR, Fields, pinhole
from refinet_jax.io.cameras.streams import Size, Streams, rigid

EXPECTED = "expected Open3D, RealSense or Azure Kinect JSON, ROS or OpenCV YAML, or the four numbers fx,fy,cx,cy"

_WIDTH, _HEIGHT = (*ros.WIDTH, "Resolution x"), (*ros.HEIGHT, "Resolution y")
_MODEL = ("model", "distortion_model", "Distorsion")
_REALSENSE_MODELS = ("None", "Modified Brown Conrady", "Inverse Brown Conrady", "Ftheta", "Brown Conrady", "fisheye")
_TO_COLOR = ("color_from_depth", "depth_to_color", "depth2color", "depth_to_color_extrinsics", "extrinsics")
_TO_DEPTH = ("depth_from_color", "color_to_depth", "color2depth", "color_to_depth_extrinsics")
_OFF_CENTRE = 0.12  # Of the image's side. An uncropped sensor's principal point lies well within this of its middle.


def _holds_camera(fields: Fields) -> bool:
    return fields.has("intrinsic_matrix", "fx", *ros.MATRIX)


def _from_struct(fields: Fields, width: Any, height: Any) -> Camera:
    """RealSense's rs2_intrinsics, and anything else that names its numbers."""
    # With no coefficients, `model` is as likely to be the device's.
    lens = fields.text(*(_MODEL if fields.has(*ros.DISTORTION, *ros.TERMS) else _MODEL[1:]), default="opencv")
    if fields.has("distortion") and isinstance(fields.get("distortion"), str):
        lens, fields = fields.get("distortion"), Fields(fields.values | {"distortion": None})
    return Camera(
        fields.number("fx"),
        fields.number("fy"),
        fields.number("cx", "ppx"),
        fields.number("cy", "ppy"),
        width,
        height,
        distortion=ros.distortion(fields),
        lens={str(number): name for number, name in enumerate(_REALSENSE_MODELS)}.get(lens, lens),
    )


def _camera(fields: Fields, size: Size | None, rectified: bool) -> Camera:
    sized = fields.has(*_WIDTH, *_HEIGHT)
    if sized:
        width, height = fields.number(*_WIDTH), fields.number(*_HEIGHT)
    elif size:
        width, height = size
    else:
        raise InputError("it has no width and height, and the size of the images was not given")
    if fields.has("intrinsic_matrix"):
        # Three rows are a matrix as it is printed; nine numbers are Open3D's columns.
        matrix = fields.numbers("intrinsic_matrix", count=9).reshape(3, 3)
        printed = np.ndim(fields.get("intrinsic_matrix")) == 2 and not matrix[2, :2].any()
        numbers = pinhole(matrix if printed else matrix.T, "intrinsic_matrix", COLUMN_MAJOR)
        named = dict(zip(("fx", "fy", "cx", "cy"), numbers, strict=True))
        camera = _from_struct(Fields(fields.values | named), width, height)
    elif fields.has(*ros.MATRIX):
        camera = ros.from_camera_info(fields.values | {"width": width, "height": height}, rectified)
    else:
        camera = _from_struct(fields, width, height)
    if not sized and max(abs(camera.cx / width - 0.5), abs(camera.cy / height - 0.5)) > _OFF_CENTRE:
        raise InputError(
            f"the images are {width}x{height}, but cx={camera.cx:g} and cy={camera.cy:g} are the middle of about"
            f" {2 * camera.cx + 1:.0f}x{2 * camera.cy + 1:.0f}: give fx,fy,cx,cy in this order, in pixels, for this"
            " resolution; for cropped images, use a file that states their width and height"
        )
    return camera


def extrinsics(stored: Any) -> Float[np.ndarray, "4 4"]:
    """A matrix of 3 or 4 rows, or a rotation and a translation. A flat rotation is RealSense's, column by column."""
    fields = Fields(stored if isinstance(stored, Mapping) else {"extrinsics": stored})
    if fields.has("rotation", "R"):
        rotation = fields.numbers("rotation", "R", count=9).reshape(3, 3)
        given = fields.get("rotation", "R")
        flat = fields.has("rotation") and not isinstance(given, Mapping) and np.ndim(given) == 1
        return rigid(rotation.T if flat else rotation, fields.numbers("translation", "T", count=3))
    name = fields.name(*_TO_COLOR, *_TO_DEPTH, "data")
    if isinstance(fields.get(name), Mapping):
        matrix = extrinsics(fields.get(name))
    else:
        numbers = fields.numbers(name)
        if len(numbers) not in (12, 16):
            raise InputError(f"its {name} has {len(numbers)} numbers; expected a 3x4 or 4x4 matrix")
        matrix = np.append(numbers, [0, 0, 0, 1])[:16].reshape(4, 4)
        matrix = matrix.T if matrix[3, :3].any() else matrix
    return rigid(matrix[:3, :3].T, -matrix[:3, :3].T @ matrix[:3, 3]) if name in _TO_DEPTH else matrix


def _viewer_export(fields: Fields) -> list[Camera]:
    """The Viewer's calibration table, which has flat keys such as rectified.2.fx and zeros for unused sizes."""
    parts = ("width", "height", "fx", "fy", "ppx", "ppy")
    numbers = itertools.takewhile(lambda i: fields.has(f"rectified.{i}.fx"), itertools.count())
    rows = [{part: fields.number(f"rectified.{i}.{part}") for part in parts} for i in numbers]
    return [_from_struct(Fields(row), row["width"], row["height"]) for row in rows if all(row.values())]


def _positive(places: list[Fields], *names: str) -> float | None:
    value = next((place.number(*names) for place in places if place.has(*names)), 0)
    if not 0 <= value < math.inf:
        raise InputError(f"its {names[0]} must be a positive number, got {value:g}")
    return value or None


def read(stored: Any, size: Size | None, color_size: Size | None, rectified: bool) -> Streams:
    """The cameras at the top of a document, or one level down. A size stands in where a camera states none."""
    fields = Fields(stored)
    if fields.has("CalibrationInformation"):
        return azure.read(fields)
    if fields.has("rectified.0.fx"):
        return Streams(_viewer_export(fields))
    inner = {name: Fields(value) for name, value in fields.values.items() if isinstance(value, Mapping)}
    held = {"": fields} if _holds_camera(fields) else {name: f for name, f in inner.items() if _holds_camera(f)}
    if not held:
        raise InputError(f"it has no intrinsic_matrix, camera_matrix, K or fx; {EXPECTED}")
    color = [name for name in held if re.search("colou?r|rgb", name)]
    depth = [name for name in held if "depth" in name and name not in color] or [n for n in held if n not in color]
    if len(held) == 1:  # its lens may stand beside it
        lens = {name: fields.get(name) for name in (*ros.DISTORTION, "distortion_model") if fields.has(name)}
        held = {name: f if f.has(*ros.DISTORTION, *ros.TERMS) else Fields(lens | f.values) for name, f in held.items()}
    outer = {name: fields.get(*names) for name, names in (("width", _WIDTH), ("height", _HEIGHT)) if fields.has(*names)}

    def camera(name: str, images: Size | None) -> Camera:
        return _camera(held[name] if held[name].has(*_WIDTH) else Fields(held[name].values | outer), images, rectified)

    # Open3D stores counts in a metre and RealSense metres in a count, under the same name.
    places = [fields, *(held[name] for name in depth or color)]
    scale = _positive(places, "depth_scale", "depth_units", "depth_unit")
    streams = Streams(
        depth=[camera(name, size) for name in depth],
        color=[camera(name, color_size or size) for name in color],
        depth_unit=scale and min(scale, 1 / scale),
        fps=_positive(places, "fps"),
    )
    placed = color and depth and fields.has(*_TO_COLOR, *_TO_DEPTH, "rotation", "R")
    return dataclasses.replace(streams, color_from_depth=extrinsics(fields.values)) if placed else streams
