import numpy as np

from refinet_jax import keypoint_camera
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import COCO17
from refinet_jax.poses import Poses


def test_two_cameras_that_agree_take_one_run_each(monkeypatch):
    pixels = np.array([[[3.5, 2.5, 1]] * 17])
    cameras = []

    def model(depth, camera, keypoints, skeleton):
        cameras.append(camera)
        xyz = np.tile([0.05, 0, 1], (1, 17, 1))
        return Poses(xyz, np.ones((1, 17)), COCO17.joints, np.arange(1), np.ones((1, 17), bool))

    model.skeleton = COCO17
    monkeypatch.setattr(keypoint_camera, "default_estimator", lambda check_scale: model)
    both = Camera(9, 9, 3.5, 2.5, 8, 6, color=Camera(9, 9, 3.5, 2.5, 8, 6), color_from_depth=np.eye(4))
    assert keypoint_camera.settle(both, [(np.full((6, 8), 1000, np.uint16), pixels)], COCO17) == both
    assert cameras == [both, both.without_color()]
