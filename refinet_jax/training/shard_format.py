"""How a data set lies on disk. The builders write this format and `Shards` reads it."""

import dataclasses
import json
import os
from typing import Any

import numpy as np
from etils import epath

from refinet_jax.errors import InputError, import_extra
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.records import MAX_OTHERS, Layout

# TensorFlow reads these as it loads, and etils loads it for the first path in a bucket.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("GCS_READ_CACHE_BLOCK_SIZE_MB", "1")  # Else each record read from a bucket fetches 64 MB.

NAME = "refinet_records"
VERSION = 1
SPLITS = ("train", "validation", "test")
IDS = ("frame", "clip", "subject")
IMAGES = ("depth", "color")
"""Arrays that are stored as one Zstandard frame each; the other arrays are stored as they lie in memory."""

ArraySpec = tuple[tuple[int, ...], np.dtype]


@dataclasses.dataclass(frozen=True)
class Metadata:
    """What a set says about itself, in TFDS's `metadata.json`."""

    layout: Layout
    fields: tuple[str, ...]
    counts: dict[str, int]
    source: Any

    @property
    def arrays(self) -> dict[str, ArraySpec]:
        """The shape and type of each array in a record."""
        layout = self.layout
        size, joints = (layout.height, layout.width), len(layout.skeleton)
        known = {
            "depth": (size, "<u2"),
            "color": ((*size, 3), "u1"),
            "intrinsics": ((4,), "<f4"),
            "joints": ((joints, 3), "<f4"),
            "visible": ((joints,), "?"),
            "keypoints": ((len(layout.keypoint_skeleton or ()), 3), "<f4"),
            "others": ((MAX_OTHERS, joints, 3), "<f4"),
        }
        return {name: (shape, np.dtype(dtype)) for name, (shape, dtype) in known.items() if name in self.fields}

    def to_json(self) -> dict[str, Any]:
        return {"format_version": VERSION, **dataclasses.asdict(self)}


def set_folder(data_dir: epath.PathLike) -> epath.Path:
    """Where TFDS puts the shards. It appears, by a rename, only once the whole set is written."""
    return epath.Path(data_dir, NAME, f"{VERSION}.0.0")


def offsets_path(shard: epath.PathLike) -> epath.Path:
    """The file that lists where each record of a shard starts, and where the last one ends."""
    path = epath.Path(shard)
    return path.with_name(path.name.replace(NAME, "offsets", 1).replace(".tfrecord", "") + ".npy")


def find_metadata(data_dir: epath.PathLike) -> Metadata | None:
    """The description of the set in `data_dir`, or None where it holds none."""
    found = sorted(epath.Path(data_dir).glob(f"{NAME}/[0-9]*.0.0/metadata.json"))
    if not found:
        return None
    try:
        stored = json.loads(found[-1].read_bytes())
        if (version := stored["format_version"]) <= VERSION:
            return Metadata(_layout(**stored["layout"]), tuple(stored["fields"]), stored["counts"], stored["source"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{found[-1]} is damaged ({error}); build the set again in an empty folder") from error
    raise InputError(f"{data_dir} has format version {version}, but this release reads {VERSION}; upgrade refinet-jax")


def read_metadata(data_dir: epath.PathLike) -> Metadata:
    if metadata := find_metadata(data_dir):
        return metadata
    raise InputError(f"no data set in {data_dir}; build one with a data_prep job (docs/data.md)")


def _layout(skeleton: dict[str, Any], height: int, width: int, keypoint_skeleton: dict[str, Any] | None) -> Layout:
    def named(stored: dict[str, Any]) -> Skeleton:
        return Skeleton(stored["name"], tuple(stored["joints"]))

    return Layout(named(skeleton), height, width, named(keypoint_skeleton) if keypoint_skeleton else None)


def import_tensorflow() -> Any:
    """TensorFlow, blind to accelerators, which belong to JAX."""
    tf = import_extra("tensorflow")
    for kind in ("GPU", "TPU"):
        tf.config.set_visible_devices([], kind)
    return tf
