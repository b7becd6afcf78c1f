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
from refinet_jax.io.cameras import azure, plain_text, ros
from refinet_jax.io.cameras.fields import COLUMN_MAJOR, Fields, pinhole
from refinet_jax.io.cameras.streams import Size, Streams, rigid

EXPECTED = "expected Open3D, RealSense or Azure Kinect JSON, ROS or OpenCV YAML, or the four numbers fx,fy,cx,cy"

_WIDTH, _HEIGHT = (*ros.WIDTH, "Resolution x"), (*ros.HEIGHT, "Resolution y")
_MODEL = ("model", "distortion_model", "Distorsion")
_REALSENSE_MODELS = ("None", "Modified Brown Conrady", "Inverse Brown Conrady", "Ftheta", "Brown Conrady", "fisheye")
_TO_COLOR = ("color_from_depth", "depth_to_color", "depth2color", "depth_to_color_extrinsics", "extrinsics")
_TO_DEPTH = ("depth_from_color", "color_to_depth", "color2depth", "color_to_depth_extrinsics")
_OFF_CENTRE = 0.12  # Of the image's side. An uncropped sensor's principal point lies well within this of its middle.


class _OtherSizeError(InputError):
    """A camera that states no size is not for the size that stood in."""


def _holds_camera(fields: Fields) -> bool:
    return fields.has("intrinsic_matrix", "fx", *ros.MATRIX)


def _listed(fields: Fields, name: str) -> dict[str, float]:
    """fx, fy, cx and cy, if `name` is a list of those or a camera matrix."""
    numbers = fields.numbers(name).tolist() if isinstance(fields.get(name), list | np.ndarray) else []
    return plain_text.from_numbers(numbers) if len(numbers) in (4, 9) else {}


def _section(fields: Fields, name: str) -> Fields:
    """The fields under `name`, with those of their `intrinsics`. `depth_intrinsics` as a list gets `depth_*`."""
    if not isinstance(fields.get(name), Mapping):
        owner = re.fullmatch("(.*)intrinsics?", name)
        if not owner or not (listed := _listed(fields, name)):
            return Fields({})
        beside = {key.removeprefix(owner[1]): value for key, value in fields.values.items() if key.startswith(owner[1])}
        return Fields(beside | listed)
    section = Fields(fields.get(name))
    if _holds_camera(section) or not section.has("intrinsics", "intrinsic"):
        return section
    inner = section.name("intrinsics", "intrinsic")
    stored = section.get(inner)
    return Fields(section.values | (dict(stored) if isinstance(stored, Mapping) else _listed(section, inner)))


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
        raise _OtherSizeError(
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
    inner = ((name, _section(fields, name)) for name in fields.values)
    held = {"": fields} if _holds_camera(fields) else {name: f for name, f in inner if _holds_camera(f)}
    if not held:
        raise InputError(f"it has no intrinsic_matrix, camera_matrix, K, fx or list of four intrinsics; {EXPECTED}")
    color = [name for name in held if re.search("colou?r|rgb", name)]
    depth = [name for name in held if "depth" in name and name not in color] or [n for n in held if n not in color]
    if len(held) == 1:  # its lens may stand beside it
        lens = {name: fields.get(name) for name in (*ros.DISTORTION, "distortion_model") if fields.has(name)}
        held = {name: f if f.has(*ros.DISTORTION, *ros.TERMS) else Fields(lens | f.values) for name, f in held.items()}
    outer = {name: fields.get(*names) for name, names in (("width", _WIDTH), ("height", _HEIGHT)) if fields.has(*names)}

    # Of two cameras that state no size, only one need be for the frames'.
    cameras: dict[str, Camera] = {}
    misfits: list[_OtherSizeError] = []
    for name in depth + color:
        stated = color_size if name in color else None
        sized = held[name] if held[name].has(*_WIDTH) else Fields(held[name].values | outer)
        try:
            cameras[name] = _camera(sized, stated or size, rectified)
        except _OtherSizeError as misfit:
            if stated:
                raise
            misfits.append(misfit)
    if misfits and not any((camera.width, camera.height) == size for camera in cameras.values()):
        raise misfits[0]

    # Open3D stores counts in a metre and RealSense metres in a count, under the same name.
    places = [fields, *(held[name] for name in depth or color)]
    scale = _positive(places, "depth_scale", "depth_units", "depth_unit")
    streams = Streams(
        depth=[cameras[name] for name in depth if name in cameras],
        color=[cameras[name] for name in color if name in cameras],
        depth_unit=scale and min(scale, 1 / scale),
        fps=_positive(places, "fps"),
        unsized_color=any(name not in cameras for name in color),
    )
    placed = color and depth and fields.has(*_TO_COLOR, *_TO_DEPTH, "rotation", "R")
    return dataclasses.replace(streams, color_from_depth=extrinsics(fields.values)) if placed else streams
