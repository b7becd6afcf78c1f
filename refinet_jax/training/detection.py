"""A trained 2D estimator's part in training a 3D module: its measured errors, or its very heatmaps."""

import dataclasses
import functools
import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jaxtyping import Int

from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.camera import pixel_from_camera
from refinet_jax.geometry.skeletons import Skeleton, convert
from refinet_jax.io.paths import write_whole
from refinet_jax.io.weights import check_version
from refinet_jax.methods import heatmaps
from refinet_jax.methods.base import Estimate
from refinet_jax.methods.heatmaps import Errors
from refinet_jax.methods.pipeline import Model, Pipeline
from refinet_jax.records import ALL, Batch, Layout, Source
from refinet_jax.training.step import frame_of, on_device_fields

FORMAT_VERSION = 1


def _detect(pipeline: Pipeline, data: Skeleton, variables: dict, record: Batch) -> Estimate:
    """What the detector sees in the true box."""
    return pipeline.start(data, variables, frame_of(record), pixel_from_camera(record["joints"], record["intrinsics"]))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _predict(pipeline: Pipeline, data: Skeleton, variables: dict, batch: Batch) -> tuple:
    found = jax.vmap(functools.partial(_detect, pipeline, data, variables))(batch)
    return found.pixels, found.heatmaps


@functools.partial(jax.jit, static_argnums=(0, 1))
def _measure(pipeline: Pipeline, data: Skeleton, variables: dict, batch: Batch) -> Errors:
    joints = convert(batch["joints"], data, pipeline.skeleton)
    found = _predict(pipeline, data, variables, batch)[1]
    return jax.vmap(functools.partial(heatmaps.measure, pipeline.skeleton))(joints, batch["intrinsics"], found)


def measure_errors(detector: Model, layout: Layout, batches: Iterable[Batch]) -> Errors:
    """One row for each record, in the detector's skeleton. NaN where a joint has no label."""
    model = Model(detector.skeleton, {}).with_detector(detector)
    run = functools.partial(_measure, model.pipeline, layout.skeleton, jax.device_put(model.variables))
    rows = np.concatenate([np.array(run(on_device_fields(batch))) for batch in batches], axis=1)
    return Errors(*np.where(np.isnan(rows).any(axis=0), np.nan, rows))


def write_errors(path: epath.PathLike, skeleton: Skeleton, errors: Errors) -> None:
    file = io.BytesIO()
    np.savez_compressed(file, format_version=FORMAT_VERSION, joints=skeleton.joints, **errors._asdict())
    write_whole(path, file.getvalue())


def read_errors(path: epath.PathLike, skeleton: Skeleton) -> Errors:
    """The errors for the joints of `skeleton`. One that the detector lacks has the mean of those that stand for it."""
    try:
        with np.load(io.BytesIO(epath.Path(path).read_bytes())) as file:
            check_version(int(file["format_version"]), FORMAT_VERSION, path)
            measured = skeletons.from_joints(file["joints"].tolist())
            table = np.stack([file[name] for name in Errors._fields], axis=-1)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is cut off, or was not written by experiments.measure_detector") from error
    return Errors(*np.moveaxis(np.asarray(convert(jnp.asarray(table), measured, skeleton)), -1, 0))


@dataclasses.dataclass(frozen=True)
class _WithDetections:
    """A `Source` whose batches gain the field `detected`."""

    source: Source
    detect: Callable[[Batch, Int[np.ndarray, "rows"]], Any]
    """From some rows of a batch, and a random number for each."""
    made_from: Any
    """The arrays that decide `detect`, by which a resumed run tells that they are the same."""

    @property
    def layout(self) -> Layout:
        return self.source.layout

    def __len__(self) -> int:
        return len(self.source)

    def batches(self, size: int, seed: int, start: int = 0, rows: slice = ALL) -> Iterator[Batch]:
        for number, batch in enumerate(self.source.batches(size, seed, start, rows), start):
            draws = np.random.default_rng([seed, number, 1]).integers(1 << 62, size=size)
            yield batch | {"detected": self.detect(batch, draws[rows])}


def with_errors(source: Source, errors: Errors) -> Source:
    """Gives each record the errors of one measured frame, whole, so that those which go together stay together."""
    return _WithDetections(source, lambda _, draws: Errors(*(each[draws % len(each)] for each in errors)), errors)


def with_heatmaps(source: Source, detector: Model, skeleton: Skeleton) -> Source:
    """Gives each record the detector's keypoints and heatmaps, for a model of `skeleton`."""
    model = Model(skeleton, {}).with_detector(detector)
    run = functools.partial(_predict, model.pipeline, source.layout.skeleton, jax.device_put(model.variables))
    return _WithDetections(source, lambda batch, _: run(on_device_fields(batch)), model.variables)
