import gzip

import h5py
import numpy as np
import pytest

from data_prep import checked, itop
from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import pixel_from_camera
from refinet_jax.geometry.skeletons import ITOP15
from refinet_jax.training.shards import Shards

PEOPLE = {"train": [4, 4, 5, 6, 6, 19], "test": [0, 0, 3]}
COLUMN, ROW, Z = 200, 40, 2.5


def write_files(folder, view, packed=False):
    """Files in ITOP's layout. The second frame of each is invalid, and every joint lies on one marked pixel."""
    for part, people in PEOPLE.items():
        count = len(people)
        ids = np.array([f"{person:02}_{row:05}" for row, person in enumerate(people)], "S8")
        depth = np.zeros((count, 240, 320), np.float16)
        depth[:, ROW, COLUMN] = Z + np.arange(count) / 64
        point = [(COLUMN - 160) * 0.0035 * Z, (120 - ROW) * 0.0035 * Z, Z]
        labels = {
            "is_valid": (np.arange(count) != 1).astype(np.uint8),
            "real_world_coordinates": np.tile(np.float16(point), (count, 15, 1)),
            "visible_joints": np.tile(np.arange(15) != 3, (count, 1)).astype(np.int16),
        }
        for kind, arrays in (("depth_map", {"data": depth}), ("labels", labels)):
            path = folder / f"ITOP_{view}_{part}_{kind}.h5"
            with h5py.File(path, "w") as file:
                file.update(arrays | {"id": ids})
            if packed:
                path.with_suffix(".h5.gz").write_bytes(gzip.compress(path.read_bytes()))
                path.unlink()


@pytest.mark.parametrize(("view", "packed"), [("side", False), ("top", True)])
def test_splits_units_and_axes(tmp_path, view, packed):
    write_files(tmp_path, view, packed)
    data_dir = tmp_path / "set"
    counts = {"train": 3, "validation": 2, "test": 2}
    assert itop.build(tmp_path, data_dir, view) == itop.build(tmp_path, data_dir, view) == counts
    assert {path.name for path in data_dir.iterdir()} == {"refinet_records", checked.SHEET, checked.NOTES}
    assert f"skipped 1 frame of ITOP_{view}_test_labels" in checked.read_notes(data_dir)[-1]
    shards = Shards(data_dir, "validation")
    batch = next(shards.in_order(9))
    assert shards.layout.skeleton == ITOP15
    assert (batch["subject"].tolist(), batch["frame"].tolist()) == ([4, 5], [0, 2])
    assert batch["depth"][:, ROW, COLUMN].tolist() == [2500, 2531]
    assert np.flatnonzero(~batch["visible"][0]).tolist() == [3]
    pixel = pixel_from_camera(batch["joints"][0, 0], batch["intrinsics"][0])
    np.testing.assert_allclose(pixel, [COLUMN, ROW], atol=0.05)


def test_labels_with_y_down_are_refused(tmp_path):
    write_files(tmp_path, "side")
    with h5py.File(tmp_path / "ITOP_side_train_labels.h5", "r+") as file:
        file["real_world_coordinates"][:, :, 1] *= -1
    with pytest.raises(InputError, match="y points up"):
        itop.build(tmp_path, tmp_path / "set")


@pytest.mark.parametrize("packed", [False, True])
def test_a_cut_off_file_is_named(tmp_path, packed):
    write_files(tmp_path, "side", packed)
    path = next(tmp_path.glob("*test_depth_map*"))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match=path.name):
        itop.build(tmp_path, tmp_path / "set")


def test_missing_and_mismatched_files_are_named(tmp_path):
    write_files(tmp_path, "side")
    with pytest.raises(InputError, match="no ITOP files, such as ITOP_top"):
        itop.build(tmp_path, tmp_path / "set", "top")
    (tmp_path / "ITOP_side_test_labels.h5").replace(tmp_path / "ITOP_side_train_labels.h5")
    with pytest.raises(InputError, match=r"lacks ITOP_side_test_labels\.h5"):
        itop.build(tmp_path, tmp_path / "set")
    (tmp_path / "ITOP_side_test_depth_map.h5").unlink()
    with pytest.raises(InputError, match=r"shape \(6, 240, 320\), but its labels need \(3, 240, 320\)"):
        itop.build(tmp_path, tmp_path / "set")
