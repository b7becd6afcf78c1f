import numpy as np
import pytest
import zstandard

from data_prep import builder
from refinet_jax.errors import InputError, import_extra
from refinet_jax.geometry.skeletons import ITOP15
from refinet_jax.records import Layout
from refinet_jax.training import shard_format
from refinet_jax.training.shards import Shards, splits

LAYOUT = Layout(ITOP15, height=4, width=6)


def records(count):
    return [
        {
            "depth": np.full((4, 6), 1000 + index, np.uint16),
            "intrinsics": np.ones(4),
            "joints": np.zeros((15, 3)),
            "visible": np.ones(15, bool),
            "frame": index,
            "clip": 0,
            "subject": 0,
        }
        for index in range(count)
    ]


def build(data_dir, made, source=None, **options):
    parts = {"train": builder.Split(len(made), made.__getitem__), "test": builder.Split(0, made.__getitem__)}
    return builder.build(data_dir, LAYOUT, source or {"size": (4, 6)}, parts, **options)


def test_worker_processes_keep_the_order(tmp_path):
    assert build(tmp_path, records(250), workers=2) == {"train": 250}
    batch = next(Shards(tmp_path, "train").in_order(250))
    assert batch["frame"].tolist() == (batch["depth"][:, 0, 0] - 1000).tolist() == list(range(250))


def test_tfds_reads_the_set(tmp_path):
    build(tmp_path, records(3))
    tfds = import_extra("tensorflow_datasets")
    dataset = tfds.builder_from_directory(shard_format.set_folder(tmp_path)).as_dataset(split="train")
    last = list(dataset.as_numpy_iterator())[-1]
    assert last["joints"].shape == (15, 3)
    assert np.frombuffer(zstandard.decompress(last["depth"]), "<u2").tolist() == [1002] * 24


def test_a_folder_holds_one_source(tmp_path):
    build(tmp_path, records(3))
    assert build(tmp_path, []) == {"train": 3}
    with pytest.raises(InputError, match=r"already holds another data set \(its size is \[4, 6\], not 5\)"):
        build(tmp_path, records(3), source={"size": 5})


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"joints": np.zeros((14, 3))}, "joints of train record 40"), ({"tags": ["a"]}, "train record 40 has the fields")],
)
def test_a_failed_build_leaves_no_set_and_can_be_repeated(tmp_path, monkeypatch, change, cause):
    monkeypatch.setattr(builder, "RECORDS_PER_SHARD", 8)
    made = records(41)
    made[40] |= change
    with pytest.raises(ValueError, match=cause):
        build(tmp_path, made)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    with pytest.raises(InputError, match="no data set"):
        splits(tmp_path)
    assert build(tmp_path, records(41)) == {"train": 41}


def test_an_empty_source_is_refused(tmp_path):
    with pytest.raises(InputError, match="no labelled frames"):
        build(tmp_path, [])
