"""Puts a user's depth, camera, keypoints and colour together, for predicting and for building data sets alike."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from refinet_jax import keypoint_camera
from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io import numbering
from refinet_jax.io.bags.topics import is_aligned
from refinet_jax.io.cameras import Calibration, read_calibration
from refinet_jax.io.cameras.streams import Size
from refinet_jax.io.depth import MILLIMETRE
from refinet_jax.io.frames import DepthFrame, DepthSource
from refinet_jax.io.keypoints import Keypoints, read_keypoints
from refinet_jax.io.sources import open_depth

_SAMPLES, _SAMPLE_STEP = 5, 8  # Frames that tell whose pixels the keypoints are in, and how far apart they are.


@dataclasses.dataclass(frozen=True)
class Setup:
    """What the user says about the cameras, beyond their file. `read_calibration` and `Camera` describe the fields."""

    color_camera: Path | None = None
    extrinsics: Path | None = None
    color_size: Size | None = None
    keypoints_in: str | None = None
    aligned: bool | None = None
    rectified: bool = False
    turns: int = 0
    mirrored: bool = False

    def __post_init__(self) -> None:
        for name in ("aligned", "rectified", "mirrored"):
            if isinstance(value := getattr(self, name), str):  # "no" would count as true
                raise InputError(f"{name} is True or False, not {value!r}")


@dataclasses.dataclass(frozen=True)
class Recording:
    """Inputs that have been checked against each other. Get one from `open_recording`."""

    source: DepthSource
    camera: Camera
    unit: float
    """The metres in one stored depth value."""
    keypoints: Keypoints | None
    paths: list[Path]
    """Every file that it reads."""
    _either_camera: bool
    """Whether the keypoints could be in the colour camera's pixels or the depth camera's."""
    _stated: str | None
    """The user's name for the keypoints' skeleton."""

    @property
    def skeleton(self) -> Skeleton | str | None:
        """The keypoints' joints: by their names in the file, or else by the user's word, or else by the format."""
        if self.keypoints is None or (self._stated and not self.keypoints.named):
            return self._stated
        return self.keypoints.skeleton

    def __iter__(self) -> Generator[DepthFrame, None, None]:
        with contextlib.closing(iter(self.source)) as frames:
            for frame in frames:
                self.camera.check_size(frame.depth.shape, frame.origin)
                yield frame

    def people(self, frame: int) -> Float[np.ndarray, "people K 3"] | None:
        """A frame's keypoints, which may be nobody's. None if the recording has no keypoints."""
        return None if self.keypoints is None else self.keypoints.at(frame)

    def keypoint_skeleton(self, own: Skeleton) -> Skeleton | None:
        """The keypoints' joints, for a model or labels whose joints are `own`."""
        if self.keypoints is None:
            return None
        return skeletons.of_keypoints(self.keypoints.people.shape[1], own, self.skeleton)

    def settled(self, own: Skeleton) -> Self:
        """With the colour camera only if the keypoints are in its pixels, which some frames tell if nobody has.

        A stated skeleton that lacks a joint which the keypoints' file names is refused.
        """
        if self._stated and self.keypoints is not None and self.keypoints.named:
            _check_names(self.keypoints, self._stated, own)
        if not self._either_camera or self.keypoints is None or not len(self.keypoints.people):
            return self
        samples: list[keypoint_camera.Sample] = []
        # A damaged frame is reported when the run reaches it, so that the frames before it are kept.
        with contextlib.suppress(InputError), contextlib.closing(iter(self)) as frames:
            peopled = ((f.depth, people) for f in frames if len(people := self.keypoints.at(f.number)))
            for sample in itertools.islice(peopled, 0, _SAMPLES * _SAMPLE_STEP, _SAMPLE_STEP):
                samples.append(sample)
        camera = keypoint_camera.settle(self.camera, samples, self.keypoint_skeleton(own) or own)
        return dataclasses.replace(self, camera=camera, _either_camera=False)


def _check_names(keypoints: Keypoints, stated: str, own: Skeleton) -> None:
    standard, places = skeletons.containing(skeletons.by_name(stated, own).joints)
    allowed = {standard.joints[place] for place in places}
    if foreign := [joint for joint in keypoints.named if joint not in allowed]:
        raise InputError(
            f"{keypoints.paths[0]} names the joint {foreign[0]}, which --skeleton={stated} does not have;"
            " named joints need no --skeleton"
        )


def open_recording(
    depth: Path,
    camera: Path | None = None,
    keypoints: Path | None = None,
    *,
    depth_unit: float | None = None,
    topic: str | None = None,
    color: Path | None = None,
    skeleton: str | None = None,
    setup: Setup | None = None,
) -> Recording:
    """Reads the camera, the keypoints and the first frame. The arguments are `refinet predict`'s flags."""
    setup = setup or Setup()
    source = open_depth(depth, depth_unit, topic, color)
    with contextlib.closing(iter(source)) as frames:
        first = next(frames, None)
        if first is None:
            raise InputError(f"{depth} has no depth frames")
        colors = (frame.color for frame in itertools.chain([first], frames) if frame.color is not None)
        picture = None if color is None else next(colors, None)
    if color is not None and picture is None:
        raise InputError(f"no colour image in {color} was taken at the time of a depth frame")
    color_size = None if picture is None else (picture.shape[1], picture.shape[0])
    calibration = _calibration(source, first, camera, setup, color_size, keypoints is not None)

    unit = source.unit or (MILLIMETRE if first.depth.dtype == np.uint16 else 1.0)
    # A camera file's unit is that of the device's counts. Floats and ROS drivers' images have been converted.
    # A scale of 1 says that the counts are left as they are, since no sensor counts whole metres.
    counts = source.unit is None and source.topic is None and first.depth.dtype == np.uint16
    if counts and calibration.depth_unit not in (None, 1):
        unit = float(f"{calibration.depth_unit:.6g}")  # RealSense prints a float32, which has no exact 0.001
        source = source if unit == MILLIMETRE else open_depth(depth, unit, topic, color)

    detected = None if keypoints is None else read_keypoints(keypoints, source.frames)
    if detected and source.topic is None and (detected.counted or not set(detected.listed) <= set(source.frames)):
        numbering.check_video_order(source.paths[: len(source)] if depth.is_dir() else ())
    files = [*source.paths, *(detected.paths if detected else ()), camera, setup.color_camera, setup.extrinsics]
    said = any([setup.keypoints_in, setup.color_camera, setup.extrinsics, setup.color_size, color])
    return Recording(
        source,
        dataclasses.replace(calibration.camera, turns=setup.turns, mirrored=setup.mirrored),
        unit,
        detected,
        [file for file in files if file is not None],
        calibration.camera.color is not None and not said,
        skeleton,
    )


def _calibration(
    source: DepthSource, first: DepthFrame, file: Path | None, setup: Setup, color_size: Size | None, keypoints: bool
) -> Calibration:
    """The camera in `file`, or else the recording's own. `color_size` is that of the colour images, if any are read."""
    stated = file or source.read_camera()
    if stated is None:
        lack = f"the bag has no camera_info for {source.topic}" if source.topic else "depth files hold no intrinsics"
        raise InputError(f"{lack}: give --camera, a file or fx,fy,cx,cy")
    options: dict[str, Any] = dataclasses.asdict(setup)
    del options["turns"], options["mirrored"]
    options["color_size"] = color_size or setup.color_size
    if setup.aligned is None and source.topic and (file is None or is_aligned(source.topic)):
        options["aligned"] = is_aligned(source.topic)
    if not keypoints and color_size is None:
        options["keypoints_in"] = "depth"
    elif setup.color_size or (color_size and setup.aligned is False):
        options["keypoints_in"] = setup.keypoints_in or "color"
    calibration = read_calibration(stated, (first.depth.shape[1], first.depth.shape[0]), **options)
    image = calibration.camera.color or calibration.camera
    if color_size not in (None, (image.width, image.height)):
        raise InputError(
            f"the colour images are {'x'.join(map(str, color_size or ()))} but the depth frames are"
            f" {image.width}x{image.height}: give --color_camera and --extrinsics, or align the depth to colour"
        )
    return calibration
