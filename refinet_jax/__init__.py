"""Metric 3D human pose from a depth camera."""

from refinet_jax.adapters import from_mediapipe, from_rtmlib, from_ultralytics
from refinet_jax.compiled import keep_compiled
from refinet_jax.errors import InputError
from refinet_jax.estimator import Estimator, load
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.poses import Poses
from refinet_jax.tracking import TrackedPoses, Tracker, track

__all__ = [
    "Camera",
    "Estimator",
    "InputError",
    "Poses",
    "Skeleton",
    "TrackedPoses",
    "Tracker",
    "from_mediapipe",
    "from_rtmlib",
    "from_ultralytics",
    "keep_compiled",
    "load",
    "track",
]
