"""Running a model over labelled records, through the same estimator that users call."""

import dataclasses
import functools
import io
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Shaped

from refinet_jax import metrics
from refinet_jax.errors import InputError
from refinet_jax.estimator import Estimator
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.lifting import lift
from refinet_jax.geometry.skeletons import Skeleton, convert
from refinet_jax.io.keypoints import to_pixels
from refinet_jax.methods.base import known
from refinet_jax.methods.mistakes import detect
from refinet_jax.methods.pipeline import Pipeline
from refinet_jax.methods.refinet import noisy_pixels
from refinet_jax.records import Batch, Layout
from refinet_jax.training import hosts
from refinet_jax.training.step import frame_of, on_device_fields

STARTS = {
    "detector": "the records' detector keypoints",
    "noise": "the labels plus seeded Gaussian noise of 3 paper pixels",
    "mistakes": "the labels plus seeded detector mistakes",
    "labels": "the labels",
    "none": "no keypoints",
}
_FEWEST_FOR_SPREAD = 8


@dataclasses.dataclass(frozen=True)
class Results:
    """A model's joints beside the labels. NaN is missing."""

    skeleton: Skeleton
    labels: Float[np.ndarray, "N J 3"]
    predicted: Float[np.ndarray, "N J 3"]
    lifted: Float[np.ndarray, "N J 3"]
    sigma: Float[np.ndarray, "N J"]
    measured: Bool[np.ndarray, "N J"]
    tags: Shaped[np.ndarray, "N"]
    """Each record's groups, one a line."""

    def report(self) -> dict[str, Any]:
        def score(rows: Any, joints: np.ndarray) -> dict[str, Any]:
            return metrics.score(joints[rows], self.labels[rows], self.skeleton)

        groups = [lines.splitlines() for lines in self.tags.tolist()]
        tagged = {tag: np.array([tag in each for each in groups]) for tag in sorted(set().union(*groups))}
        return {
            "frames": len(self.labels),
            "model": score(..., self.predicted),
            "lifting": score(..., self.lifted),
            "tags": {tag: {"frames": int(rows.sum())} | score(rows, self.predicted) for tag, rows in tagged.items()},
        }

    def spread(self) -> Float[np.ndarray, "2 J"]:
        """RMS error over RMS sigma, without and with a measured depth. A joint with too few takes its kind's mean."""
        squares = np.square(self.predicted - self.labels).sum(axis=-1)
        kinds = np.stack([~self.measured, self.measured]) & np.isfinite(squares)
        parts = [np.where(kinds, values, 0).sum(axis=1) for values in (squares, np.square(self.sigma), 1)]
        spread = np.full(parts[0].shape, np.nan)
        for axes in ((0, 1), (1,), ()):
            total, expected, count = (part.sum(axes, keepdims=True) for part in parts)
            enough = count >= (1 if axes == (0, 1) else _FEWEST_FOR_SPREAD)
            spread = np.where(enough, np.sqrt(total / np.maximum(expected, 1e-12)), spread)
        return spread.astype(np.float32)


def default_start(layout: Layout, modules: Collection[str]) -> str:
    """A model with a 2D estimator takes only the person's box from the start, and the papers take the true one."""
    if "detector" in modules:
        return "labels"
    return "detector" if layout.keypoint_skeleton else "noise"


def check_joints(model: Skeleton, data: Skeleton) -> None:
    """Refuses labels that do not cover the model's joints and that the model does not cover either."""
    covers_labels = skeletons.reachable(model, data).all()
    if not covers_labels and not (model.name != "custom" and skeletons.reachable(data, model).all()):
        raise InputError(
            f"the model is for another skeleton: it has {len(model)} joints ({', '.join(model.joints)}), "
            f"and the data has {len(data)} ({', '.join(data.joints)})"
        )


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _prepare(
    start: str, data: Skeleton, source: Skeleton, pipeline: Pipeline, variables: dict, record: Batch, seed: Array
) -> tuple:
    """A record's first keypoints, and in the model's skeleton its labels and the naive lifting of its first 2D pose."""
    frame, joints, key, model = frame_of(record), record["joints"], jax.random.key(seed), pipeline.skeleton
    if start == "detector":
        pixels = record["pixels"]
    elif start == "mistakes":
        pixels = detect(key, data, joints, record["visible"], frame.intrinsics)
    else:
        pixels = noisy_pixels(frame, joints, {"none": jnp.nan, "labels": 0.0, "noise": 3.0}[start], key)
    lifted = lift(frame.depth, pipeline.start(source, variables, frame, pixels).pixels, frame.intrinsics)
    scored = np.isin(model.joints, data.joints) | skeletons.reachable(data, model).all()
    labels = jnp.where(scored[:, None], convert(joints, data, model), jnp.nan)
    return jnp.column_stack([pixels, known(pixels)]), labels, lifted


def _records(batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in batches:
        for row in range(len(batch["depth"])):
            yield {key: values[row] for key, values in batch.items()}


def run(estimator: Estimator, layout: Layout, batches: Iterable[Batch], start: str, seed: int = 0) -> Results:
    """Predicts every record from `start`, one of `STARTS`. Of several people, the nearest to the labels counts.

    Each process of a job gives its `hosts.rows_of_set()`, which may be none, and all get the results of the whole set.
    """
    check_joints(estimator.skeleton, layout.skeleton)
    source = layout.keypoint_skeleton if start == "detector" else layout.skeleton
    if source is None:
        raise InputError("these records hold no detector keypoints: build the set with some, or start from noise")
    rows, runner = [], estimator.runner
    for number, record in zip(range(sys.maxsize)[hosts.rows_of_set()], _records(batches), strict=False):
        fx, fy, cx, cy = record["intrinsics"].tolist()
        camera = Camera(fx, fy, cx, cy, layout.width, layout.height)
        arrays = on_device_fields(record)
        if start == "detector":
            arrays["pixels"] = to_pixels(record["keypoints"], camera)
        salt = np.random.SeedSequence([seed, number]).generate_state(1)[0]
        keypoints, labels, lifted = jax.device_get(
            _prepare(start, layout.skeleton, source, runner.pipeline, runner.variables, arrays, salt)
        )
        color = record["color"] if estimator.uses_color else None
        poses = estimator(record["depth"], camera, None if start == "none" else keypoints, source, color)
        xyz, sigma, measured = np.full_like(labels, np.nan), np.full(len(labels), np.nan), np.zeros(len(labels), bool)
        if len(poses):
            nearest = np.nansum(np.linalg.norm(poses.xyz - labels, axis=-1), axis=1).argmin()
            xyz, sigma, measured = poses.xyz[nearest], poses.sigma[nearest], poses.measured[nearest]
        rows.append((number, labels, xyz, lifted, sigma, measured, "\n".join(filter(None, record.get("tags", ())))))
    numbers, *columns = _from_all_processes(map(np.array, zip(*rows, strict=True)))
    return Results(estimator.skeleton, *(column[numbers.argsort()] for column in columns))


def _from_all_processes(columns: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Joins each process's rows. One that has none gives no columns."""
    file = io.BytesIO()
    np.savez(file, *columns)
    parts = [list(np.load(io.BytesIO(message)).values()) for message in hosts.gather(file.getvalue())]
    return [np.concatenate(column) for column in zip(*filter(None, parts), strict=True)]
