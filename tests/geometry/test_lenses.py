import dataclasses

import cv2
import numpy as np
import pytest

from refinet_jax import Camera, InputError
from tests import scenes

PLAIN = Camera(504, 505, 321.7, 333.3, 640, 576)
POINTS = np.random.default_rng(0).uniform((-1.5, -1.5, 2), (1.5, 1.5, 4), (200, 3))
FIVE = (0.1, 0.2, 0.003, 0.0026, -0.11)


def lens(distortion, name="opencv"):
    return dataclasses.replace(PLAIN, distortion=distortion, lens=name)


@pytest.mark.parametrize(
    ("camera", "reference"),
    [
        (lens(FIVE, "plumb_bob"), cv2.projectPoints),
        (lens(scenes.AZURE_LENS, "rational_polynomial"), cv2.projectPoints),
        (lens((-0.01, 0.04, -0.04, 0.007), "Kannala Brandt4"), cv2.fisheye.projectPoints),
        (lens((), "equidistant"), cv2.fisheye.projectPoints),
    ],
)
def test_projection_is_opencvs(camera, reference):
    expected = reference(POINTS[None], np.zeros(3), np.zeros(3), scenes.matrix(camera), np.array(camera.distortion))[0]
    np.testing.assert_allclose(camera.project(POINTS), expected.reshape(-1, 2), atol=1e-6)


def test_projection_is_librealsenses():
    # From pyrealsense2's rs2_project_point_to_pixel.
    pixel = lens(FIVE, "Inverse Brown Conrady").project(np.array([1.2, -0.9, 2]))
    np.testing.assert_allclose(pixel, [655.2168, 84.0722], atol=1e-3)


@pytest.mark.parametrize(
    "camera",
    [
        lens(scenes.AZURE_LENS),
        lens(FIVE, "realsense"),
        lens((*scenes.AZURE_LENS, 0.01, -0.02), "rational_6kt"),
        lens((-0.01, 0.04), "fisheye"),
    ],
)
def test_rays_invert_projection(camera):
    np.testing.assert_allclose(camera.rays(camera.project(POINTS)), POINTS / POINTS[:, 2:], atol=1e-4)


def test_a_polynomial_does_not_fold_far_rays_back_into_the_image():
    camera = lens((-0.3, 0, 0, 0))
    assert np.isnan(camera.project(np.array([1.7, 0, 1]))).all()
    assert np.isnan(camera.rays(np.array([800.0, 333]))[:2]).all()


def test_equal_cameras_hash_alike():
    assert {PLAIN, lens(np.zeros((1, 5)), "Inverse Brown Conrady"), lens([0.1], "None")} == {PLAIN}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"lens": "Ftheta"}, "not known"),
        ({"distortion": (0.1,) * 12}, "at most 8"),
        ({"turns": 90}, "quarter turns"),
        ({"color": PLAIN}, "given together"),
        ({"color": PLAIN, "color_from_depth": np.eye(4) + 32 * np.eye(4, k=3)}, "millimetres"),
        ({"color": PLAIN, "color_from_depth": np.eye(4) + 0.03 * np.eye(4, k=-3)}, "last row"),
        ({"color": PLAIN, "color_from_depth": np.diag([-1, 1, 1, 1])}, "not a rotation"),
    ],
)
def test_impossible_cameras_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        dataclasses.replace(PLAIN, **change)
