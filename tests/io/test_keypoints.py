import json
import tracemalloc

import numpy as np
import pytest

from refinet_jax.errors import InputError
from refinet_jax.io import detections, keypoints


def person(image_id, x=10.0, joints=17, **more):
    return {"image_id": image_id, "keypoints": [x, 20.0, 0.5] * joints + [0, 0, 0] * (17 - joints)} | more


@pytest.fixture
def read(tmp_path):
    def read(entries):
        (tmp_path / "k.json").write_text(entries if isinstance(entries, str) else json.dumps(entries))
        return keypoints.read_keypoints(tmp_path / "k.json")

    return read


def test_people_are_found_by_frame_number(read):
    found = read([person(10, 1), person("cam2/img_0002.jpg", 2), person(10.0, 3), person("7", 4)])
    assert [found.at(frame)[:, 0, 0].tolist() for frame in (2, 7, 10)] == [[2], [4], [1, 3]]
    assert found.at(3).shape == read([]).at(3).shape == (0, 17, 3)


def test_a_fragment_comes_last_and_an_empty_detection_is_dropped(read):
    found = read([person(0, 1, joints=3, score=1), person(0, joints=0), person(0, 2, score=0.1), person(0, 3, score=1)])
    assert found.at(0)[:, 0, 0].tolist() == [3, 2, 1]


def test_every_form_of_missing_joint_becomes_zeros(read):
    joints = [[5, 6, 2], [5, 6, 0], [np.nan, np.nan, 1], [None, None, None], [0, 0, 0.9], [-1, -1, -1], [-1, -1, 1]]
    assert read([{"image_id": 0, "keypoints": joints}]).at(0)[0].tolist() == [[5, 6, 2]] + [[0, 0, 0]] * 6


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ('[{"image_id": 0, "keyp', "cut off"),
        ({"annotations": [person(0)]}, "not a list"),
        ([person(0), {"image_id": 1}], "entry 2 lacks"),
        ([person("left.jpg")], "image_id must be"),
        ([person(1.5)], "image_id must be"),
        ([person(0, x="a")], "detection 1"),
        ([{"image_id": 0, "keypoints": [1, 2] * 17}], "x, y and a score"),
        ([{"image_id": 0, "keypoints": [[1, 2, 3, 4]] * 18}], "x, y and a score"),
        ([person(0), {"image_id": 1, "keypoints": [1] * 54}], "18 keypoints, but the first has 17"),
        ([person(4)] * 101, "frame 4 has 101 people"),
    ],
)
def test_errors_name_the_file_and_the_cause(read, entries, cause):
    with pytest.raises(InputError, match=rf"k\.json: .*{cause}"):
        read(entries)


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr(detections, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="the limit is 100"):
        read([person(0)])


def test_memory_stays_near_the_size_of_the_file(tmp_path):
    path = tmp_path / "k.json"
    path.write_text(json.dumps([person(frame) for frame in range(3000)]))
    tracemalloc.start()
    keypoints.read_keypoints(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * path.stat().st_size
