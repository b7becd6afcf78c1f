"""Load a model, then call it on a depth map."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Num, UInt8
from numpy.typing import ArrayLike, DTypeLike

from refinet_jax import body_size, scale_check
from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io.depth import NO_RETURN
from refinet_jax.io.keypoints import MAX_PEOPLE, to_pixels
from refinet_jax.io.paths import in_bucket
from refinet_jax.io.weights import read_weights
from refinet_jax.methods.base import Frame
from refinet_jax.methods.pipeline import METHODS, Model
from refinet_jax.poses import Poses
from refinet_jax.runner import Runner
from refinet_jax.upright import upright

_SHIPPED = Path(__file__).parent / "weights"
_SURE_SCORE = 0.5

NEEDS_KEYPOINTS = "this model needs 2D keypoints: give them or a --detector, or use the default model, which does not"
NEEDS_COLOR = "this model needs the colour image: give --color"
NEEDS_DETECTOR = (
    "colour images need a 2D estimator, and none is shipped: train or import one (docs/voting.md) and give"
    " --detector=RUN; or leave the colour out, with another detector's --keypoints or with none"
)

_Color = UInt8[np.ndarray, "H W 3"] | None


class _Detected(NamedTuple):
    """A frame's keypoints, on the upright pinhole frame."""

    pixels: Float[np.ndarray, "P K 2"]
    scores: Float[np.ndarray, "P"]
    skeleton: Skeleton


def _checked_depth(depth: ArrayLike, camera: Camera) -> Num[np.ndarray, "H W"]:
    image = np.asarray(depth)
    image = image[..., 0] if image.shape[2:] == (1,) else image
    if image.ndim != 2 or image.dtype.kind not in "uif" or image.dtype.itemsize == 1:
        raise InputError(
            f"depth must be [H, W] of uint16 millimetres or float metres, got {list(image.shape)} of {image.dtype}"
        )
    camera.check_size(image.shape)
    if image.dtype.kind == "f":
        return image.astype(np.float32, copy=False)
    return image if image.dtype == np.uint16 else image.clip(0, NO_RETURN).astype(np.uint16)


def _checked_color(color: ArrayLike) -> UInt8[np.ndarray, "H W 3"]:
    image = np.asarray(color)
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8:
        raise InputError(f"color must be [H, W, 3] of uint8 RGB, got {list(image.shape)} of {image.dtype}")
    return image


def _checked_keypoints(keypoints: ArrayLike, camera: Camera) -> tuple[Float[np.ndarray, "P K 2"], np.ndarray]:
    """Pixels and scores, NaN and 0 for missing."""
    try:
        points = np.asarray(keypoints, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"keypoints must be numbers, and as many for each person: {error}") from error
    points = points.reshape(0, 0, 3) if points.size == 0 else points
    points = points[None] if points.ndim == 2 else points
    if points.ndim != 3 or points.shape[2] != 3:
        raise InputError(f"keypoints must be [K, 3] or [people, K, 3] of x, y, score, got {list(np.shape(keypoints))}")
    if len(points) > MAX_PEOPLE:
        raise InputError(f"got keypoints for {len(points)} people in one frame; the limit is {MAX_PEOPLE}")
    pixels = to_pixels(points, camera.color or camera)
    return pixels, np.where(np.isnan(pixels[..., 0]), 0, points[..., 2])


class Estimator:
    """A model that is ready to run. It compiles on its first frame of each size and depth type, or in `warm_up`."""

    def __init__(self, model: Model, check_scale: bool = True) -> None:
        self.check_scale = check_scale
        """Whether a depth unit, intrinsics or keypoints that plainly do not fit the frame are refused."""
        self.skeleton = model.skeleton
        self.uses_color = model.uses_color
        self.runner = Runner(model)
        self.modules = tuple(name for name, _ in self.runner.pipeline.methods)
        if self.modules == ("finder",):
            raise InputError("a finder alone gives no joints: the model also needs its pose module")
        self._spread = model.modules[self.modules[-1]].spread

    def warm_up(self, camera: Camera, skeleton: Skeleton | str | None = None, dtype: DTypeLike = np.uint16) -> None:
        """Compiles all that a stream can need, so that no later frame stalls.

        Args:
            camera: the stream's camera.
            skeleton: its keypoints' joints, as in a call. Leave it out for a stream with no keypoints.
            dtype: its depth maps' type.
        """
        view, image = upright(camera), camera.color or camera
        depth = view.depth(_checked_depth(np.zeros((camera.height, camera.width), dtype), camera))
        color = view.color(np.zeros((image.height, image.width, 3), np.uint8), depth) if self.uses_color else None
        if skeleton is None:
            self._without_keypoints(depth, view.camera, color)
            detected = None
        else:
            source = skeletons.by_name(skeleton, self.skeleton) if isinstance(skeleton, str) else skeleton
            detected = _Detected(np.full((1, len(source), 2), np.nan), np.zeros(1), source)
            self._run(depth, view.camera, detected, color)
        if self.check_scale:  # It looks again at a frame that seems odd.
            default_estimator(False)._run(depth, view.camera, detected)

    def __call__(
        self,
        depth: ArrayLike,
        camera: Camera,
        keypoints: ArrayLike | None = None,
        skeleton: Skeleton | str | None = None,
        color: ArrayLike | None = None,
    ) -> Poses:
        """The people in one frame.

        Args:
            depth: [H, W] of uint16 millimetres or float metres.
            camera: the camera that took it.
            keypoints: [K, 3] or [people, K, 3] of x, y and score, in pixels or as fractions of the image. That is the
                image of `camera.color` if there is one, and else the depth map. Leave them out to find the people in
                the depth map. A person whose keypoints lie on nobody is left out of the result.
            skeleton: the keypoints' joints, where K alone does not tell: a `Skeleton`, a common one's name, or `own`.
            color: [H, W, 3] of uint8 RGB, for a model with a 2D estimator that reads colour. Keypoints then only point
                out the people.
        """
        if color is not None and not self.uses_color:
            raise InputError(NEEDS_DETECTOR)
        if color is None and self.uses_color:
            raise InputError(NEEDS_COLOR)
        image = _checked_depth(depth, camera)
        if self.check_scale:
            scale_check.check_intrinsics(camera)
        view = upright(camera)
        image = view.depth(image)
        rgb = None if color is None else view.color(_checked_color(color), image)
        if keypoints is None:
            return self._without_keypoints(image, view.camera, rgb)

        pixels, scores = _checked_keypoints(keypoints, camera)
        if not len(pixels):
            return self.nobody()
        source = skeletons.of_keypoints(pixels.shape[1], self.skeleton, skeleton)
        if not skeletons.reachable(source, self.skeleton).any():
            raise InputError(f"{source.name} keypoints have none of this model's joints: {self.skeleton.joints}")
        detected = _Detected(view.keypoints(pixels, source, image), scores.sum(axis=1), source)
        poses = self._checked(image, view.camera, detected, rgb)
        if self.check_scale:
            scale_check.check_inside(pixels[scores >= _SURE_SCORE], camera, found=len(poses) > 0)
        return poses

    def _without_keypoints(self, depth: Num[np.ndarray, "H W"], camera: Camera, color: _Color) -> Poses:
        if "detector" in self.modules:
            # A 2D estimator looks at one person's box, so the default model first finds the people.
            found = default_estimator(self.check_scale)._checked(depth, camera, None)
            skeleton = default_estimator(False).skeleton
            boxes = _Detected(camera.project(found.xyz), 1 / found.sigma.mean(axis=1), skeleton)
            return self._run(depth, camera, boxes, color)
        if "finder" not in self.modules:
            raise InputError(NEEDS_KEYPOINTS)
        return self._checked(depth, camera, None)

    def _checked(
        self, depth: Num[np.ndarray, "H W"], camera: Camera, detected: _Detected | None, color: _Color = None
    ) -> Poses:
        """`_run`, and a check of the scale that costs next to nothing if an ordinary person is plain to see."""
        poses = self._run(depth, camera, detected, color)
        if not self.check_scale or ("pose" in self.modules and self._surest(poses).ordinary):
            return poses

        def look(depth: scale_check.Depth, camera: Camera) -> scale_check.Sighting:
            return default_estimator(False)._surest(default_estimator(False)._run(depth, camera, detected))

        apparent = None
        if detected is not None:
            heights = body_size.apparent_height(detected.skeleton, detected.pixels, depth, camera)
            apparent = float(heights[np.argmax(np.isfinite(heights) * detected.scores)])
        return poses if scale_check.scale_holds(look, depth, camera, apparent) else self.nobody()

    def _surest(self, poses: Poses) -> scale_check.Sighting:
        return scale_check.surest(self.skeleton, poses.xyz, poses.sigma)

    def _run(
        self, depth: Num[np.ndarray, "H W"], camera: Camera, detected: _Detected | None, color: _Color = None
    ) -> Poses:
        """The model on an upright pinhole frame."""
        frame = Frame(depth, camera.intrinsics, color)  # type: ignore[arg-type]
        if detected is None:
            people = self.runner.from_depth(frame)
            confidence = people.presence / (people.sigma.mean(axis=1) + 1e-3)
        else:
            people = self.runner.from_keypoints(detected.skeleton, frame, detected.pixels)
            confidence = people.presence * detected.scores
        index = np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence > 0)]
        xyz, sigma, measured = people.xyz[index], people.sigma[index], people.measured[index]
        spread = np.where(measured, self._spread[1], self._spread[0])
        sigma = np.where(np.isnan(sigma), people.doubt[index] * spread, sigma)
        return Poses(xyz, np.where(np.isnan(xyz[..., 0]), np.nan, sigma), self.skeleton.joints, index, measured)

    def nobody(self) -> Poses:
        empty = np.zeros((0, len(self.skeleton)), np.float32)
        return Poses(np.zeros((*empty.shape, 3), np.float32), empty, self.skeleton.joints, np.zeros(0, int), empty > 0)


def load_model(model: str | os.PathLike[str]) -> Model:
    shipped = sorted(path.stem for path in _SHIPPED.glob("*.safetensors"))
    if model in shipped:
        if any((Path(model) / name / "logs").is_dir() for name in METHODS):
            raise InputError(f"{model} is both a shipped model and a run folder here; for the folder, say ./{model}")
        return read_weights(_SHIPPED / f"{model}.safetensors")
    if Path(model).is_dir() or (in_bucket(model) and Path(model).suffix != ".safetensors"):
        # Orbax is slow to import, and only run folders need it.
        from refinet_jax.training.checkpoints import read_run

        return read_run(model)
    if not in_bucket(model) and not Path(model).exists():
        raise InputError(f"no model {model}: give a weights file, a run folder or one of {', '.join(shipped)}")
    return read_weights(model)


def load(
    model: str | os.PathLike[str] = "default",
    modules: Iterable[str] | None = None,
    detector: str | os.PathLike[str] | None = None,
    check_scale: bool = True,
) -> Estimator:
    """A model that is ready to run.

    Args:
        model: a shipped model's name, a weights file or a run folder.
        modules: some of its modules, such as ["a", "b"].
        detector: the run folder or weights file of a trained 2D estimator, to give the model its first 2D pose.
        check_scale: whether to refuse a depth unit, intrinsics or keypoints that plainly do not fit the frame.
    """
    return Estimator(load_model(model).chosen(modules, None if detector is None else load_model(detector)), check_scale)


@functools.cache
def default_estimator(check_scale: bool) -> Estimator:
    """The shipped default model finds people and judges the scale for the others: it can tell a body from a wall."""
    return Estimator(read_weights(_SHIPPED / "default.safetensors"), check_scale)
