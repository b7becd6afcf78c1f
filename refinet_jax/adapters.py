"""Other libraries' 2D poses as keypoints for the estimator. None of those libraries is imported."""

from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from refinet_jax.errors import InputError
from refinet_jax.io.detections import with_scores


def from_mediapipe(result: Any) -> Float[np.ndarray, "people 33 3"]:
    """The result of `PoseLandmarker.detect` or of the older `Pose.process`, in fractions of the image."""
    found = result.pose_landmarks
    people = [found.landmark] if hasattr(found, "landmark") else found or []
    points = [(p.x, p.y, 1.0 if p.visibility is None else p.visibility) for person in people for p in person]
    return np.array(points, np.float32).reshape(len(people), 33, 3)


def from_ultralytics(result: Any) -> Float[np.ndarray, "people K 3"]:
    """One image's result from a YOLO pose model, or the list that holds it."""
    if isinstance(result, list):
        if len(result) != 1:
            raise InputError(f"got Ultralytics results for {len(result)} images; pass one image's at a time")
        result = result[0]
    if result.keypoints is None:
        raise InputError("this Ultralytics result has no keypoints; use a pose model, such as yolo11n-pose.pt")
    points = np.asarray(result.keypoints.cpu().numpy().data, np.float32)
    return with_scores(points) if points.size else np.zeros((0, 17, 3), np.float32)


def from_rtmlib(keypoints: ArrayLike, scores: ArrayLike) -> Float[np.ndarray, "people K 3"]:
    """The two arrays that an rtmlib model returns: pixels [people, K, 2] and scores [people, K]."""
    points = np.asarray(keypoints, np.float32)
    if not points.size:
        return np.zeros((0, 17, 3), np.float32)
    return with_scores(np.concatenate([points, np.asarray(scores, np.float32)[..., None]], axis=-1))
