import csv
import json

import numpy as np

from refinet_jax.outputs import PoseWriter

XYZ = np.array([[[0.12346, -0.00001, 2], [np.inf, 0, 0]], [[1, 1, 1], [2, 2, 2]], [[np.nan] * 3] * 2], np.float32)
SIGMA = np.array([[0.05, 0.1], [np.inf, 0.2], [1, 1]], np.float32)


def write(path, joints=("head", "neck"), timed=True):
    with PoseWriter(path) as writer:
        writer.write(7, joints, XYZ, SIGMA, **{"ids": np.array([5, 2, 9]), "time": 1.7e9 + 0.25} if timed else {})
        writer.write(8, joints, XYZ[:0], SIGMA[:0], time=1.7e9 + 0.5 if timed else None)
    return path


def test_csv_without_ids_or_times(tmp_path):
    assert write(tmp_path / "p.csv", timed=False).read_text().splitlines() == [
        "frame,person,joint,x,y,z,sigma",
        "7,0,head,0.1235,0.0000,2.0000,0.0500",
        "7,1,head,1.0000,1.0000,1.0000,",
        "7,1,neck,2.0000,2.0000,2.0000,0.2000",
    ]


def test_csv_has_ids_and_times_and_no_formulas(tmp_path):
    with write(tmp_path / "p.csv", ("=SUM(A1,B1)", "neck")).open() as file:
        row = next(csv.DictReader(file))
    assert list(row)[-2:] == ["sigma", "time"]
    assert (row["person"], row["joint"], row["time"]) == ("5", "'=SUM(A1,B1)", "1700000000.250000")


def test_json_lines_are_strict(tmp_path):
    first, second = map(json.loads, write(tmp_path / "p.jsonl").read_text().splitlines())
    assert first["people"] == [
        {"person": 5, "xyz": [[0.1235, 0, 2], None], "sigma": [0.05, None]},
        {"person": 2, "xyz": [[1, 1, 1], [2, 2, 2]], "sigma": [None, 0.2]},
    ]
    assert second == {"frame": 8, "time": 1.7e9 + 0.5, "joints": ["head", "neck"], "people": []}


def test_npz_needs_no_pickles(tmp_path):
    with np.load(write(tmp_path / "p.npz"), allow_pickle=False) as arrays:
        assert {key: arrays[key].tolist() for key in ("frame", "person", "time", "joints", "frames")} == {
            "frame": [7, 7],
            "person": [5, 2],
            "time": [1.7e9 + 0.25] * 2,
            "joints": ["head", "neck"],
            "frames": [7, 8],
        }
        np.testing.assert_array_equal(arrays["xyz"], [[XYZ[0, 0], [np.nan] * 3], XYZ[1]])
        np.testing.assert_allclose(arrays["sigma"], [[0.05, np.nan], [np.nan, 0.2]])
    with np.load(write(tmp_path / "p.npz", timed=False)) as arrays:
        assert "time" not in arrays
