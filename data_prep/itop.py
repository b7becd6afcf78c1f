"""Builds one view of ITOP (Haque et al., 2016) from its .h5 or .h5.gz files.

python -m data_prep.itop --source=DIR --data_dir=DIR [--view=top]
"""

import concurrent.futures
import contextlib
import dataclasses
import functools
import gzip
import hashlib
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from jaxtyping import Bool, Float, Int

from data_prep import builder, checked, job
from refinet_jax.errors import InputError, import_extra
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import ITOP15
from refinet_jax.io.depth import to_millimetres
from refinet_jax.records import Layout, Record
from refinet_jax.training.shard_format import read_metadata

CAMERA = Camera(fx=1 / 0.0035, fy=1 / 0.0035, cx=160, cy=120, width=320, height=240)
VIEWS = ("side", "top")
VALIDATION_PEOPLE = (4, 5)

_KINDS = ("depth_map", "labels")
_FILE_ERRORS = (OSError, EOFError, KeyError, ValueError, zlib.error)


@dataclasses.dataclass(frozen=True)
class _Labels:
    ids: Int[np.ndarray, "n 2"]
    """Person and frame."""
    valid: Bool[np.ndarray, "n"]
    joints: Float[np.ndarray, "n 15 3"]
    visible: Bool[np.ndarray, "n 15"]


@dataclasses.dataclass(frozen=True)
class _Rows:
    """Some rows of a pair of files, whose depth maps are read one at a time."""

    depth_path: Path
    plain: Path
    """The same file, unpacked."""
    labels: _Labels
    rows: Int[np.ndarray, "n"]

    def record(self, index: int) -> Record:
        row = self.rows[index]
        with _open(self.depth_path, self.plain) as file:
            metres = file["data"][row].astype(np.float32)
        person, frame = map(int, self.labels.ids[row])
        return Record(
            depth=to_millimetres(metres),
            intrinsics=CAMERA.intrinsics,
            joints=self.labels.joints[row],
            visible=self.labels.visible[row],
            frame=frame,
            clip=person,
            subject=person,
        )


@contextlib.contextmanager
def _open(path: Path, plain: Path) -> Iterator[Any]:
    """The HDF5 file `plain`. Errors name `path`, which it was unpacked from."""
    h5py = import_extra("h5py")
    try:
        with h5py.File(plain, "r", locking=False) as file:
            yield file
    except _FILE_ERRORS as error:
        raise InputError(f"cannot read {path} as an ITOP file; is it cut off? ({error})") from error


def _find(source: Path, view: str) -> dict[str, list[Path]]:
    """The depth and label files of ITOP's train and test parts. A part may be absent, but not half of one."""
    found = {}
    for part in ("train", "test"):
        names = [f"ITOP_{view}_{part}_{kind}.h5" for kind in _KINDS]
        paths = [next((p for p in (source / name, source / f"{name}.gz") if p.exists()), None) for name in names]
        if all(paths):
            found[part] = [path for path in paths if path]
        elif any(paths):
            raise InputError(f"{source} lacks {names[paths.index(None)]}, or its .gz")
    if not found:
        raise InputError(f"{source} has no ITOP files, such as ITOP_{view}_train_labels.h5 or .h5.gz")
    return found


def _unpack(scratch: Path, path: Path) -> Path:
    """HDF5 needs to seek, so a gzipped file is first unpacked into `scratch`."""
    if path.suffix != ".gz":
        return path
    try:
        with gzip.open(path) as packed, (scratch / path.stem).open("wb") as plain:
            shutil.copyfileobj(packed, plain, 1 << 20)
    except _FILE_ERRORS as error:
        raise InputError(f"cannot unpack {path} into {scratch.parent}: {error}") from error
    return scratch / path.stem


def _read_labels(path: Path, plain: Path) -> _Labels:
    with _open(path, plain) as file:
        count = len(file["id"])
        joints = file["real_world_coordinates"][:].astype(np.float32).reshape(count, len(ITOP15), 3)
        return _Labels(
            ids=np.array([[int(part) for part in name.split(b"_")] for name in file["id"][:]]).reshape(count, 2),
            valid=file["is_valid"][:].astype(bool).reshape(count),
            joints=joints * np.array([1, -1, 1], np.float32),  # ITOP's y points up
            visible=file["visible_joints"][:].astype(bool).reshape(count, len(ITOP15)),
        )


def _fingerprint(path: Path) -> str:
    """Tells files apart without reading gigabytes: the size, and a checksum of the first megabyte."""
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{hashlib.sha256(file.read(1 << 20)).hexdigest()[:16]}"


def build(source: Path, data_dir: Path, view: str = "side", check: bool = True) -> dict[str, int]:
    """Builds the valid frames of a view. People 04 and 05 of the train files become the validation split."""
    files = _find(source, view)
    description = {"kind": "itop", "view": view} | {p.name: _fingerprint(p) for pair in files.values() for p in pair}
    if builder.is_built(data_dir, description):
        return read_metadata(data_dir).counts
    data_dir.mkdir(parents=True, exist_ok=True)
    splits, notes = {}, []
    with tempfile.TemporaryDirectory(prefix="incomplete.", dir=data_dir) as scratch:
        paths = [path for pair in files.values() for path in pair]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            plain = dict(zip(paths, pool.map(functools.partial(_unpack, Path(scratch)), paths), strict=True))
        for part, (depth_path, labels_path) in files.items():
            labels = _read_labels(labels_path, plain[labels_path])
            notes += checked.dropped(labels_path.name, {"marked invalid": int(np.sum(~labels.valid))})
            with _open(depth_path, plain[depth_path]) as file:
                shape = file["data"].shape
            expected = (len(labels.ids), CAMERA.height, CAMERA.width)
            if shape != expected:
                raise InputError(f"{depth_path} holds depth of shape {shape}, but its labels need {expected}")
            held = np.isin(labels.ids[:, 0], VALIDATION_PEOPLE) & (part == "train")
            for name, chosen in ((part, ~held), ("validation", held)):
                if len(rows := np.flatnonzero(labels.valid & chosen)):
                    splits[name] = builder.Split(len(rows), _Rows(depth_path, plain[depth_path], labels, rows).record)
        layout = Layout(ITOP15, CAMERA.height, CAMERA.width)
        return checked.build(data_dir, layout, description, splits, notes, check)


if __name__ == "__main__":
    flags.DEFINE_enum("view", VIEWS[0], VIEWS, "The camera: side, which papers call front, or top.")
    job.run(lambda source, data_dir, check: build(source, data_dir, flags.FLAGS.view, check))
