"""Distances, focal lengths and rooms, through the library."""

import numpy as np
import pytest

from tests import figures
from tests.scenes import LIMBS, alone, model, room


@pytest.mark.parametrize("with_keypoints", [True, False])
@pytest.mark.parametrize("wall", [None, 0.6])
@pytest.mark.parametrize(("away", "focal"), [(1.2, 285), (3, 285), (5, 285), (5, 600), (5, 900)])
def test_accuracy_holds_near_and_far(away, focal, wall, with_keypoints):
    depth, camera, joints = alone(away, focal=focal, wall=wall, eye=0.9 if 240 / focal * away > 1.9 else 1.3)
    keypoints = figures.keypoints(joints, camera)
    keypoints[:, 2] = shown = (np.abs(keypoints[:, :2] - (160, 120)) < (160, 120)).all(axis=1)
    poses = model()(depth, camera, keypoints[:17] if with_keypoints else None)
    assert len(poses) == 1
    assert np.linalg.norm(poses.xyz[0] - joints, axis=-1)[LIMBS & shown].mean() < 0.05


@pytest.mark.parametrize("with_keypoints", [True, False])
def test_the_output_moves_with_the_scene(with_keypoints):
    def estimate(**place):
        depth, camera, joints = alone(wall=1.0, **place)
        return model()(depth, camera, figures.keypoints(joints[:17], camera) if with_keypoints else None).xyz[0, LIMBS]

    for place, move in (({"away": 4.0}, (0, 0, 1)), ({"aside": 1.0}, (1, 0, 0))):
        assert np.linalg.norm(estimate(**place) - estimate() - move, axis=-1).mean() < 0.025


def test_people_are_found_with_no_keypoints():
    poses = model()(room().depth, room().camera)
    gaps = np.linalg.norm(poses.xyz[:, None] - room().joints, axis=-1)[..., LIMBS].mean(axis=-1)
    assert sorted(gaps.argmin(axis=1)) == [0, 1]
    assert gaps.min(axis=1).max() < 0.09


@pytest.mark.parametrize("wall", [-2.5, 1.0, 9.0])
def test_an_empty_room_of_any_size_gives_nobody(wall):
    depth, camera, _ = alone(aside=30.0, wall=wall, table=True)
    for each in (depth, np.zeros_like(depth)):
        assert model()(each, camera).xyz.shape == (0, 26, 3)
        assert len(model()(each, camera, room().keypoints)) == 0
