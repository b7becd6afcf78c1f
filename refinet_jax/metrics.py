"""The papers' accuracy figures."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from refinet_jax.geometry.skeletons import Skeleton

NEAR = 0.10
PCK = 0.15


def _mean(values: np.ndarray, counted: Bool[np.ndarray, "..."], unit: float) -> float | None:
    return float(values[counted].mean(dtype=np.float64)) * unit if counted.any() else None


def _root(points: Float[np.ndarray, "N J 3"], usable: Bool[np.ndarray, "N J"], skeleton: Skeleton) -> np.ndarray:
    """The mean of the root joints or, in a pose that has none of them, of all usable joints."""
    chosen = usable & np.isin(np.arange(len(skeleton)), skeleton.root)
    chosen = np.where(chosen.any(axis=1, keepdims=True), chosen, usable)[..., None]
    return np.where(chosen, points, 0).sum(axis=1, keepdims=True) / np.maximum(chosen.sum(axis=1, keepdims=True), 1)


def score(
    predicted: Float[np.ndarray, "N J 3"], labels: Float[np.ndarray, "N J 3"], skeleton: Skeleton
) -> dict[str, Any]:
    """Shares in per cent and errors in millimetres, over all labelled joints, hidden ones included.

    NaN is no label or no prediction. A joint with no prediction is a miss in the shares, and is left out of the errors.
    A figure with no joints to count is None.
    """
    misses = predicted - labels
    labelled, errors = np.isfinite(labels).all(axis=-1), np.linalg.norm(misses, axis=-1)
    both = np.isfinite(errors)
    relative = np.linalg.norm(misses - _root(misses, both, skeleton), axis=-1)
    near = errors < NEAR
    return {
        "within_10cm": _mean(near, labelled, 100),
        "within_10cm_upper": _mean(near, labelled & ~skeleton.lower_body, 100),
        "within_10cm_lower": _mean(near, labelled & skeleton.lower_body, 100),
        "error_mm": _mean(errors, both, 1000),
        "root_relative_error_mm": _mean(relative, both, 1000),
        "pck_150mm": _mean(relative < PCK, labelled, 100),
        "predicted": _mean(both, labelled, 100),
        "within_10cm_by_joint": {
            name: _mean(near[:, j], labelled[:, j], 100) for j, name in enumerate(skeleton.joints)
        },
    }
