"""Poses over time: ids, smoothing, steady limbs and repaired sides, for live cameras and for files."""

from refinet_jax.tracking.files import track
from refinet_jax.tracking.live import Tracker
from refinet_jax.tracking.people import TrackedPoses

__all__ = ["TrackedPoses", "Tracker", "track"]
