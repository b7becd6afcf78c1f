from types import SimpleNamespace

import numpy as np
import pytest

from refinet_jax import Camera, InputError, adapters
from refinet_jax.io.keypoints import to_pixels

POINTS = np.arange(2 * 17 * 3, dtype=np.float32).reshape(2, 17, 3)


def test_both_of_mediapipes_interfaces():
    person = [SimpleNamespace(x=1.01, y=i / 32, z=-1, visibility=0.5 if i else None) for i in range(33)]
    tasks = adapters.from_mediapipe(SimpleNamespace(pose_landmarks=[person, person]))
    solutions = adapters.from_mediapipe(SimpleNamespace(pose_landmarks=SimpleNamespace(landmark=person)))
    np.testing.assert_array_equal(tasks, [solutions[0]] * 2)
    assert solutions[0, :2, 2].tolist() == [1, 0.5]
    np.testing.assert_allclose(to_pixels(tasks, Camera(1, 1, 0, 0, 200, 100))[1, 16], [201.5, 49.5])
    for nobody in (None, []):
        assert adapters.from_mediapipe(SimpleNamespace(pose_landmarks=nobody)).shape == (0, 33, 3)


def yolo(data):
    on_host = SimpleNamespace(numpy=lambda: SimpleNamespace(data=data))
    return SimpleNamespace(keypoints=SimpleNamespace(cpu=lambda: on_host))


def test_ultralytics():
    np.testing.assert_array_equal(adapters.from_ultralytics([yolo(POINTS)]), POINTS)
    assert adapters.from_ultralytics(yolo(POINTS[..., :2]))[1, 0].tolist() == [51, 52, 1]
    assert len(adapters.from_ultralytics(yolo(np.zeros((1, 0, 51))))) == 0
    with pytest.raises(InputError, match="use a pose model"):
        adapters.from_ultralytics(SimpleNamespace(keypoints=None))
    with pytest.raises(InputError, match="for 2 images"):
        adapters.from_ultralytics([yolo(POINTS)] * 2)


def test_rtmlib():
    np.testing.assert_array_equal(adapters.from_rtmlib(POINTS[..., :2], POINTS[..., 2]), POINTS)
    assert len(adapters.from_rtmlib([], [])) == 0
