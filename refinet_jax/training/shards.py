"""Reads a data set's TFRecord shards through tf.data.

Each record is fetched by its offset, so an epoch is a true permutation that needs no buffer and can start anywhere.
"""

import functools
import io
import itertools
import math
import os
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Int

from refinet_jax.errors import InputError
from refinet_jax.io.paths import in_bucket
from refinet_jax.records import ALL, Batch, Layout
from refinet_jax.training import shard_format
from refinet_jax.training.shard_format import IDS, IMAGES

CACHE_BYTES = 1 << 30
"""By default, a split that decodes to no more than this is kept in memory."""

_RECORDS_PER_PIPELINE = 1 << 16
_PREFETCHED_BATCHES = 2
_DISK_READS, _BUCKET_READS = 4, 64  # Each record is one request, so several must be under way at once.


def splits(data_dir: epath.PathLike) -> dict[str, int]:
    """The number of records in each split that the set has."""
    return shard_format.read_metadata(data_dir).counts


def open_split(data_dir: epath.PathLike, split: str, color: bool, cache: bool | None = None) -> "Shards":
    """A split, with its colour images only if they are needed."""
    if color and "color" not in shard_format.read_metadata(data_dir).fields:
        raise InputError(f"this model reads colour images, and the data set in {data_dir} has none")
    return Shards(data_dir, split, cache, without=[] if color else ["color"])


class Shards:
    """One split of a built data set, as a `records.Source`.

    Args:
        data_dir: The folder that a builder wrote, or a `gs://` copy of it.
        split: `train`, `validation` or `test`.
        cache: Whether to keep the decoded records in memory; by default, if they fit in `CACHE_BYTES`.
        without: Fields that need not be decoded, such as `color`.
    """

    def __init__(
        self, data_dir: epath.PathLike, split: str, cache: bool | None = None, without: Collection[str] = ()
    ) -> None:
        metadata = shard_format.read_metadata(data_dir)
        if split not in metadata.counts:
            raise InputError(f"the data set in {data_dir} has no {split} split, only {', '.join(metadata.counts)}")
        self._layout = metadata.layout
        self._fields = [name for name in metadata.fields if name not in without]
        self._arrays = {name: spec for name, spec in metadata.arrays.items() if name not in without}

        folder = shard_format.set_folder(data_dir)
        self._reads_at_once = _BUCKET_READS if in_bucket(folder) else _DISK_READS
        self._paths = _shard_paths(folder, split)
        offsets = [_record_offsets(path) for path in self._paths]
        self._offsets = np.concatenate(offsets)
        self._shard_of = np.repeat(np.arange(len(offsets)), [len(each) for each in offsets])
        if len(self) != metadata.counts[split]:
            raise InputError(f"{folder} has {len(self)} of its {metadata.counts[split]} {split} records; rebuild it")

        record_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in self._arrays.values())
        self._cache = len(self) * record_bytes <= CACHE_BYTES if cache is None else cache

    @property
    def layout(self) -> Layout:
        return self._layout

    def __len__(self) -> int:
        return len(self._offsets)

    def batches(self, size: int, seed: int, start: int = 0, rows: slice = ALL) -> Iterator[Batch]:
        """The `rows` of shuffled batches without end, from number `start` on. The same arguments give the same."""
        span = size * max(1, _RECORDS_PER_PIPELINE // size)
        for position in itertools.count(start * size, span):
            epoch, skipped = divmod(position, len(self))
            epochs = range(epoch, (position + span - 1) // len(self) + 1)
            order = np.concatenate([np.random.default_rng([seed, each]).permutation(len(self)) for each in epochs])
            indices = order[skipped : skipped + span].reshape(-1, size)[:, rows]
            yield from self._take(indices.ravel(), indices.shape[1])

    def in_order(self, size: int, rows: slice = ALL) -> Iterator[Batch]:
        """Every record once, as it was written, or only these `rows` of the split. The last batch may be short."""
        return self._take(np.arange(len(self))[rows], size)

    def _take(self, indices: Int[np.ndarray, "n"], size: int) -> Iterator[Batch]:
        if not self._cache:
            return map(_with_split_tags, self._read(indices, size))
        return (
            _with_split_tags({name: values[indices[start : start + size]] for name, values in self._decoded.items()})
            for start in range(0, len(indices), size)
        )

    @functools.cached_property
    def _decoded(self) -> Batch:
        size = 64
        decoded: Batch = {}
        for number, batch in enumerate(self._read(np.arange(len(self)), size)):
            decoded = decoded or {name: np.empty((len(self), *v.shape[1:]), v.dtype) for name, v in batch.items()}
            for name, values in batch.items():
                decoded[name][number * size : (number + 1) * size] = values
        return decoded

    def _read(self, indices: Int[np.ndarray, "n"], size: int) -> Iterator[Batch]:
        tf = shard_format.import_tensorflow()
        paths = tf.constant([os.fspath(path) for path in self._paths])

        def record(shard: Any, offset: Any) -> Any:
            variant = tf.raw_ops.TFRecordDatasetV2(
                filenames=paths[shard], compression_type="", buffer_size=0, byte_offsets=offset
            )
            return tf.data.experimental.from_variant(variant, tf.TensorSpec((), tf.string)).take(1)

        dataset = (
            tf.data.Dataset.from_tensor_slices((self._shard_of[indices], self._offsets[indices]))
            .interleave(
                tf.autograph.experimental.do_not_convert(record),
                cycle_length=self._reads_at_once,
                num_parallel_calls=self._reads_at_once,
            )
            .batch(size)
            .map(tf.autograph.experimental.do_not_convert(lambda examples: self._parse(tf, examples)), tf.data.AUTOTUNE)
            .prefetch(_PREFETCHED_BATCHES)
        )
        read_error = tf.errors.OpError  # looked up now, as this generator may be closed after modules are torn down
        try:
            yield from dataset.as_numpy_iterator()
        except read_error as error:
            for path in self._paths:
                _check_records(tf, path)
            raise InputError(f"cannot read the shards in {self._paths[0].parent}: {error.message}") from error

    def _parse(self, tf: Any, examples: Any) -> Batch:
        features = {name: tf.io.FixedLenFeature((), tf.int64 if name in IDS else tf.string) for name in self._fields}
        batch = tf.io.parse_example(examples, features)
        for name, (shape, dtype) in self._arrays.items():
            raw = tf.io.decode_compressed(batch[name], "ZSTD") if name in IMAGES else batch[name]
            batch[name] = tf.reshape(tf.io.decode_raw(raw, tf.as_dtype(dtype)), (-1, *shape))
        return batch


def _with_split_tags(batch: Batch) -> Batch:
    """Turns each record's lines of tags into a row of strings, padded with empty ones."""
    if "tags" not in batch:
        return batch
    rows = [lines.decode().splitlines() for lines in batch["tags"]]
    width = max(map(len, rows))
    return batch | {"tags": np.array([row + [""] * (width - len(row)) for row in rows], str)}


def _shard_paths(folder: epath.Path, split: str) -> list[epath.Path]:
    """All the shards that a split should have, going by the names of those that it has."""
    prefix = f"{shard_format.NAME}-{split}.tfrecord"
    found = next(folder.glob(f"{prefix}-{'[0-9]' * 5}-of-{'[0-9]' * 5}"), None)
    count = int(found.name[-5:]) if found else 1
    return [folder / f"{prefix}-{number:05}-of-{count:05}" for number in range(count)]


def _record_offsets(shard: epath.Path) -> Int[np.ndarray, "records"]:
    try:
        size, offsets = shard.stat().length, np.load(io.BytesIO(shard_format.offsets_path(shard).read_bytes()))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"shard {shard} or its offsets cannot be read ({error}); rebuild the set") from error
    if size != offsets[-1]:
        raise InputError(f"shard {shard} is cut off or damaged: {size} bytes instead of {offsets[-1]}; rebuild the set")
    return offsets[:-1]


def _check_records(tf: Any, shard: epath.Path) -> None:
    """Reads a whole shard, so that TensorFlow verifies every record's checksum."""
    try:
        for _ in tf.data.TFRecordDataset(os.fspath(shard)).batch(64):
            pass
    except tf.errors.OpError as error:
        raise InputError(f"shard {shard} is corrupt; rebuild the set") from error
