import itertools
import json
import shutil
import sys

import numpy as np
import pytest

from data_prep import builder
from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import COCO17, Skeleton
from refinet_jax.records import MAX_OTHERS, Layout, stack
from refinet_jax.training import shard_format, shards
from refinet_jax.training.shards import Shards

LAYOUT = Layout(Skeleton("custom", ("head", "tail")), height=4, width=6, keypoint_skeleton=COCO17)
COUNT = 70


def record(index):
    rng = np.random.default_rng(index)
    return {
        "depth": rng.integers(0, 65536, (4, 6), np.uint16),
        "color": rng.integers(0, 256, (4, 6, 3), np.uint8),
        "intrinsics": rng.random(4, np.float32),
        "joints": rng.random((2, 3), np.float32),
        "visible": rng.random(2) < 0.5,
        "keypoints": rng.random((17, 3), np.float32),
        "others": np.full((MAX_OTHERS, 2, 3), np.nan, np.float32),
        "tags": ["pose: sitting", "tilt: 15°"][: index % 3],
        "frame": index,
        "clip": index // 10,
        "subject": 3,
    }


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder, "RECORDS_PER_SHARD", 30)
        builder.build(folder, LAYOUT, {}, {"train": builder.Split(COUNT, record), "test": builder.Split(1, record)})
    return folder


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built, tmp_path / "set")


def frames(batches, count):
    return np.concatenate([batch["frame"] for batch in itertools.islice(batches, count)]).tolist()


@pytest.mark.parametrize("cache", [False, True])
def test_every_field_comes_back_exactly(built, cache):
    source = Shards(built, "train", cache=cache)
    assert (source.layout, source.layout.keypoint_skeleton.name, len(source)) == (LAYOUT, "coco17", COUNT)
    first, last = source.in_order(67)
    assert first["frame"].tolist() == list(range(67))
    assert last.pop("tags").tolist() == [["pose: sitting", ""], ["pose: sitting", "tilt: 15°"], ["", ""]]
    expected = stack([{name: record(index)[name] for name in record(0) if name != "tags"} for index in (67, 68, 69)])
    assert last.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(last[name], values, strict=True)


def test_each_epoch_is_a_new_permutation_across_shards(built):
    source = Shards(built, "train")
    seen = frames(source.batches(20, seed=0), 7)
    assert sorted(seen[:COUNT]) == sorted(seen[COUNT:]) == list(range(COUNT))
    assert seen[:COUNT] != seen[COUNT:]
    assert {frame // 30 for frame in seen[:20]} == {0, 1, 2}
    assert seen != frames(source.batches(20, seed=1), 7)


@pytest.mark.parametrize("cache", [False, True])
def test_resuming_gives_the_same_batches(built, cache, monkeypatch):
    unbroken = frames(Shards(built, "train").batches(16, seed=5), 12)
    monkeypatch.setattr(shards, "_RECORDS_PER_PIPELINE", 100)
    assert frames(Shards(built, "train", cache=cache).batches(16, seed=5, start=3), 9) == unbroken[3 * 16 :]


def test_a_batch_may_be_larger_than_the_split_and_start_far_in(built):
    batch = next(Shards(built, "test", cache=False, without=["color"]).batches(4, seed=0, start=10**9))
    assert batch["frame"].tolist() == [0] * 4
    assert "color" not in batch


def test_splits(built):
    assert shards.splits(built) == {"train": COUNT, "test": 1}
    with pytest.raises(InputError, match="no validation split, only train, test"):
        Shards(built, "validation")


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip_a_bit, "is corrupt"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "is cut off"),
        (lambda path: path.unlink(), "cannot be read"),
        (lambda path: shard_format.offsets_path(path).write_bytes(b""), "cannot be read"),
    ],
)
def test_a_damaged_shard_is_named(copy, damage, cause):
    shard = next(copy.rglob("*train.tfrecord-00001-*"))
    damage(shard)
    with pytest.raises(InputError, match=f"{shard.name} .*{cause}"):
        frames(Shards(copy, "train", cache=False).batches(10, seed=0), 7)


def test_newer_and_damaged_metadata_are_refused(copy):
    path = shard_format.set_folder(copy) / "metadata.json"
    path.write_text(json.dumps({"format_version": shard_format.VERSION + 1}))
    with pytest.raises(InputError, match="upgrade refinet-jax"):
        Shards(copy, "train")
    path.write_text("{")
    with pytest.raises(InputError, match=r"metadata\.json is damaged"):
        Shards(copy, "train")


def test_a_missing_extra_says_what_to_install(built, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(InputError, match=r"needs tensorflow: .*\[train\]"):
        next(Shards(built, "train").in_order(1))
