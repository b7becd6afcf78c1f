"""Camera files. Their contents tell the format, whatever they are called."""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras import documents, plain_text
from refinet_jax.io.cameras.ros import from_camera_info
from refinet_jax.io.cameras.streams import Size, Streams, choose
from refinet_jax.io.text import open_text
from refinet_jax.io.yaml_files import parse_yaml

__all__ = ["Calibration", "from_camera_info", "read_calibration", "read_camera", "write_camera"]

MAX_BYTES = 1_000_000

Source = str | os.PathLike[str]
"""A file, or numbers in place of its name."""


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What a camera file says about a recording."""

    camera: Camera
    depth_unit: float | None = None
    """Metres in one count of the depth frames."""
    fps: float | None = None


@contextlib.contextmanager
def _text(source: Source, what: str) -> Iterator[str]:
    """The text of a source. An `InputError` raised meanwhile gains its name."""
    name = os.fspath(source)
    if len(plain_text.numbers(name) or ()) > 1 and not os.path.exists(name):
        try:
            yield name
        except InputError as error:
            raise InputError(f"{what} {name}: {error}") from error
    else:
        with open_text(Path(name), f"{what} file", MAX_BYTES) as file:
            yield "\n".join(file.read().splitlines()).strip()


def _parse(text: str) -> Any:
    """Named fields, or a flat list of numbers."""
    # Python prints a dict, and older versions of pyrealsense2 their intrinsics, as YAML's one-line mapping.
    if re.fullmatch(r"(\{'|\w+: [^,\n]+, \w+: ).*", text) and not re.search(r"\d,\d", text):
        return parse_yaml("{" + text.strip("{}") + "}")
    if not text.startswith("{"):
        if not text or text.startswith("<"):
            raise InputError(f"it is {'XML' if text else 'empty'}; {documents.EXPECTED}")
        return plain_text.numbers(text) or plain_text.table(text) or parse_yaml(text)
    try:
        # The Azure Kinect's SDK hands its calibration over with a C string's closing zero.
        return json.loads(text.rstrip("\0"))
    except json.JSONDecodeError as error:
        raise InputError(f"it is not valid JSON ({error}); numbers need decimal points") from error


def _streams(text: str, size: Size | None, color_size: Size | None, rectified: bool) -> Streams:
    if streams := plain_text.enumerated(text):
        return streams
    stored = _parse(text)
    fields = plain_text.from_numbers(stored) if isinstance(stored, list) else stored
    return documents.read(fields, size, color_size, rectified)


@contextlib.contextmanager
def _opened(source: Source | Camera, size: Size | None, color_size: Size | None, rectified: bool) -> Iterator[Streams]:
    """A source's cameras. An `InputError` raised meanwhile gains its name."""
    if not isinstance(source, Camera):
        with _text(source, "camera") as text:
            yield _streams(text, size, color_size, rectified)
        return
    extrinsics = None if source.color is None else np.array(source.color_from_depth)
    try:
        yield Streams([source.without_color()], [source.color] if source.color else [], extrinsics)
    except InputError as error:
        raise InputError(f"the recording's own camera: {error}") from error


def read_calibration(
    source: Source | Camera,
    size: Size | None = None,
    *,
    aligned: bool | None = None,
    rectified: bool = False,
    keypoints_in: str | None = None,
    color_size: Size | None = None,
    color_camera: Source | None = None,
    extrinsics: Source | None = None,
) -> Calibration:
    """The camera that took some depth frames, and what else its file says.

    Args:
        source: a camera file, `fx,fy,cx,cy`, or a recording's own camera.
        size: the frames' width and height. It picks among a file's cameras, and must agree with the one picked.
        aligned: whether the frames were aligned to the colour camera, where their size does not tell.
        rectified: whether the frames are ROS's rectified images, for which P holds in place of K and D.
        keypoints_in: `color` or `depth`, the camera whose pixels the keypoints are in. Left out, it is `color` where
            one colour camera and its extrinsics are known. Only then does the result have a colour camera.
        color_size: the colour images' width and height, for a file with several or none.
        color_camera: the colour camera, in place of any that `source` has.
        extrinsics: the transform from the depth camera's frame to the colour camera's, in metres.
    """
    given: dict[str, Any] = {}
    if color_camera is not None:
        with _text(color_camera, "colour camera") as text:
            other = _streams(text, color_size, color_size, rectified)
            given["color"] = other.color or other.depth
    if extrinsics is not None:
        with _text(extrinsics, "extrinsics") as text:
            given["color_from_depth"] = documents.extrinsics(_parse(text))
    with _opened(source, size, color_size, rectified) as stored:
        streams = dataclasses.replace(stored, **given)
        if given:
            aligned, keypoints_in = bool(aligned), keypoints_in or "color"
        camera = choose(streams, size, aligned, color_size, keypoints_in)
    return Calibration(camera, streams.depth_unit, streams.fps)


def read_camera(source: Source, size: Size | None = None, **options: Any) -> Camera:
    """The camera alone of `read_calibration`, whose arguments these are."""
    return read_calibration(source, size, **options).camera


def write_camera(path: Path, camera: Camera) -> None:
    """Writes a plain pinhole camera as Open3D's JSON."""
    matrix = [float(value) for value in (camera.fx, 0, 0, 0, camera.fy, 0, camera.cx, camera.cy, 1)]
    stored = {"width": camera.width, "height": camera.height, "intrinsic_matrix": matrix}
    path.write_text(json.dumps(stored) + "\n", encoding="utf-8")
