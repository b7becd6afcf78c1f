"""`gs://` paths, with a local folder standing in for the bucket behind etils' path layer."""

import threading
from pathlib import Path

import numpy as np
import pytest
from etils import epath
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

import refinet_jax as rj
from data_prep import builder
from refinet_jax.estimator import load_model
from refinet_jax.io.weights import write_weights
from refinet_jax.training import lock, shards
from tests import figures
from tests.training.tiny import flat


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    class Bucket(DirFileSystem):
        def _join(self, path):
            return super()._join(path.removeprefix("gs://") if isinstance(path, str) else path)

    files = Bucket(str(tmp_path), LocalFileSystem(auto_mkdir=True))
    monkeypatch.setattr(type(epath.Path()), "_backend", property(lambda path: backend(path)))
    remote = epath.backend.fsspec_backend

    def backend(path):
        return remote if "://" in str(path) else epath.backend.os_backend

    monkeypatch.setattr(remote, "fs", lambda _: files)
    monkeypatch.setattr(lock, "_BEAT_SECONDS", 0.1)
    return epath.Path("gs://bucket")


def test_a_live_lease_refuses_a_second_job_and_a_dead_one_is_taken_over(bucket, tmp_path):
    with lock.held(bucket / "run"):
        with (
            pytest.raises(rj.InputError, match="another job is training in gs://bucket/run"),
            lock.held(bucket / "run"),
        ):
            pass
        left = (tmp_path / "bucket/run/.lease").read_text()
    assert not any((tmp_path / "bucket/run").iterdir())
    (tmp_path / "bucket/run/.lease").write_text(left)
    threads = threading.active_count()
    with lock.held(bucket / "run"):
        assert (tmp_path / "bucket/run/.lease").read_text() != left
    assert threading.active_count() <= threads


def test_a_weights_file_goes_to_a_bucket_and_comes_back(bucket, tmp_path):
    model = load_model(Path(__file__).parents[1] / "stored/v1/weights.safetensors")
    write_weights("gs://bucket/models/model.safetensors", model)
    assert [path.name for path in (tmp_path / "bucket/models").iterdir()] == ["model.safetensors"]
    np.testing.assert_array_equal(
        flat(load_model("gs://bucket/models/model.safetensors").variables), flat(model.variables)
    )


def test_a_set_in_a_bucket_gives_the_same_batches_through_parallel_reads(bucket, tmp_path):
    local = tmp_path / "bucket/data"
    builder.build(local, figures.Figures(1).layout, {}, {"train": builder.Split(70, figures.record)}, workers=1)
    here, there = (shards.Shards(path, "train", cache=False) for path in (local, bucket / "data"))
    assert [str(path) for path in there._paths] == [str(path).replace(f"{tmp_path}/", "gs://") for path in here._paths]
    there._paths = here._paths  # TensorFlow reads buckets by its own means, which nothing here stands in for.
    whole, part = next(here.batches(150, 1, 2)), next(there.batches(150, 1, 2, slice(50, 150)))
    np.testing.assert_array_equal(part["frame"], whole["frame"][50:])
