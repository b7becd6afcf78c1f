"""The one path from a source of records to TFRecord shards: every data set is written here, by TFDS."""

import contextlib
import dataclasses
import functools
import io
import itertools
import json
import os
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from data_prep.workers import in_order
from refinet_jax.cpu import cores
from refinet_jax.errors import InputError, import_extra
from refinet_jax.records import Layout, Record
from refinet_jax.training import shard_format
from refinet_jax.training.shard_format import IDS, IMAGES, SPLITS, Metadata

RECORDS_PER_SHARD = 1024
_FRAME = 320 * 240  # the next two count records of up to this many pixels; a larger one counts as several
_RECORDS_PER_TASK = 32
_RECORDS_PER_WORKER = 1000  # with fewer, starting a process costs more than it saves
_TFRECORD_FRAMING = 16  # bytes around each record: its length and two checksums

Example = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Split:
    """`count` records, each made on demand. `record` must be picklable, and give the same record each time."""

    count: int
    record: Callable[[int], Record]


def is_built(data_dir: Path, source: Mapping[str, Any]) -> bool:
    """Whether `data_dir` already holds the set made from `source`. A folder with another set is refused."""
    metadata = shard_format.find_metadata(data_dir)
    if metadata is None:
        return False
    old, new = metadata.source, json.loads(json.dumps(source))
    if old != new:
        key = next(key for key in (*new, *old) if old.get(key) != new.get(key) or (key in old) != (key in new))
        raise InputError(
            f"{data_dir} already holds another data set (its {key} is {old.get(key)!r}, not {new.get(key)!r});"
            " choose a new --data_dir or delete this one"
        )
    return True


def build(
    data_dir: str | Path,
    layout: Layout,
    source: Mapping[str, Any],
    splits: Mapping[str, Split],
    workers: int | None = None,
) -> dict[str, int]:
    """Writes a data set, unless `data_dir` already holds it, and returns the number of records in each split.

    Args:
        data_dir: The folder that will identify the set.
        layout: What every record holds.
        source: JSON values that name everything the records depend on, such as a seed or a checksum.
        splits: `train`, `validation` and `test`. Empty ones are left out.
        workers: How many processes make and encode records; by default one a core, or none for a small set.
    """
    data_dir = Path(data_dir)
    if not is_built(data_dir, source):
        if unknown := set(splits) - set(SPLITS):
            raise ValueError(f"splits are named {SPLITS}, got {sorted(unknown)}")
        splits = {name: splits[name] for name in SPLITS if name in splits and splits[name].count}
        if not splits:
            raise InputError("the source has no labelled frames")
        counts = {name: split.count for name, split in splits.items()}
        fields = tuple(sorted(next(iter(splits.values())).record(0)))
        encoder = _Encoder(Metadata(layout, fields, counts, dict(source)), splits)
        weight = max(layout.height * layout.width // _FRAME, 1)
        if workers is None:
            workers = min(cores(), weight * sum(counts.values()) // _RECORDS_PER_WORKER)
        step = max(_RECORDS_PER_TASK // weight, 1)
        tasks = ((name, range(count)[i : i + step]) for name, count in counts.items() for i in range(0, count, step))
        with contextlib.closing(in_order(encoder, tasks, workers)) as examples:
            _write(data_dir, encoder.metadata, itertools.chain.from_iterable(examples))
    return shard_format.read_metadata(data_dir).counts


@dataclasses.dataclass(frozen=True)
class _Encoder:
    """Makes records, checks them against the layout and compresses their images."""

    metadata: Metadata
    splits: Mapping[str, Split]

    def __call__(self, task: tuple[str, range]) -> list[Example]:
        split, indices = task
        # Level 1 decodes several times faster than zlib or PNG, and training shares its cores with the reader.
        compress = import_extra("zstandard").ZstdCompressor(level=1).compress
        return [self._encode(self.splits[split].record(i), f"{split} record {i}", compress) for i in indices]

    def _encode(self, record: Record, what: str, compress: Callable[[bytes], bytes]) -> Example:
        example: Example = dict(record)
        if set(example) != set(self.metadata.fields):
            raise ValueError(f"{what} has the fields {sorted(example)}, but the set has {self.metadata.fields}")
        for name, (shape, dtype) in self.metadata.arrays.items():
            array = np.asarray(example[name]).astype(dtype, casting="same_kind", copy=False)
            if array.shape != shape:
                raise ValueError(f"{name} of {what} has shape {array.shape}, but the layout needs {shape}")
            example[name] = compress(array.tobytes()) if name in IMAGES else array
        if "tags" in record:
            example["tags"] = "\n".join(record["tags"])
        return example


def _features(tfds: Any, metadata: Metadata) -> Any:
    tensor = tfds.features.Tensor
    features = {
        name: tensor(shape=(), dtype=np.str_) if name in IMAGES else tensor(shape=shape, dtype=dtype, encoding="bytes")
        for name, (shape, dtype) in metadata.arrays.items()
    } | {name: tfds.features.Scalar(np.int64) for name in IDS}
    if "tags" in metadata.fields:
        features["tags"] = tfds.features.Text()
    return tfds.features.FeaturesDict(features)


def _write(data_dir: Path, metadata: Metadata, examples: Iterator[Example]) -> None:
    tf = shard_format.import_tensorflow()
    tfds = import_extra("tensorflow_datasets")
    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # or TFDS would look for this set in its public bucket
    tfds.disable_progress_bar()
    progress = tqdm(total=sum(metadata.counts.values()), unit="record", disable=None, leave=False)

    def shard(size: int) -> Iterator[tuple[int, Example]]:
        for keyed in enumerate(itertools.islice(examples, size)):
            yield keyed
            progress.update()

    class IndexedWriter:
        """Writes a shard and, beside it, the offsets that let a reader take its records in any order."""

        def write(self, path: os.PathLike[str], examples: Iterable[tuple[int, bytes]]) -> None:
            offsets = [0]
            with tf.io.TFRecordWriter(os.fspath(path)) as writer:
                for _, serialized in examples:
                    writer.write(serialized)
                    offsets.append(offsets[-1] + len(serialized) + _TFRECORD_FRAMING)
            np.save(shard_format.offsets_path(Path(path)), np.array(offsets, np.int64))

    class Builder(tfds.core.dataset_builder.ShardBasedBuilder, skip_registration=True):  # type: ignore[name-defined,call-arg]
        name = shard_format.NAME
        VERSION = tfds.core.Version(shard_format.set_folder(data_dir).name)

        def _info(self) -> Any:
            return tfds.core.DatasetInfo(
                builder=self,
                description="Depth frames with 3D joints. Images are raw little-endian arrays in Zstandard frames.",
                features=_features(tfds, metadata),
                metadata=tfds.core.MetadataDict(metadata.to_json()),
                disable_shuffling=True,
            )

        def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Any]]]:
            # TFDS writes these one after another, in the order in which `examples` yields.
            return {
                name: [
                    functools.partial(shard, min(RECORDS_PER_SHARD, count - start))
                    for start in range(0, count, RECORDS_PER_SHARD)
                ]
                for name, count in metadata.counts.items()
            }

        def _example_writer(self) -> IndexedWriter:
            return IndexedWriter()

        def _make_download_manager(self, **_: Any) -> Any:
            return types.SimpleNamespace(downloaded_size=0)  # the real one leaves empty folders behind

    data_dir.mkdir(parents=True, exist_ok=True)
    try:
        with progress, contextlib.redirect_stdout(io.StringIO()):  # TFDS announces a download that never happens
            Builder(data_dir=data_dir, file_format="tfrecord").download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )
    except tf.errors.OpError as error:
        raise InputError(f"cannot write the data set in {data_dir}: {error.message}") from error
