import jax
import numpy as np
import pytest

from refinet_jax import Camera, InputError
from refinet_jax.geometry.camera import camera_from_pixel, pixel_from_camera
from refinet_jax.geometry.views import View
from tests import figures

INTRINSICS = figures.CAMERA.intrinsics


def test_projection_by_hand_and_back():
    point = np.array([0.5, -0.25, 2.0], np.float32)
    pixel = pixel_from_camera(point, INTRINSICS)
    np.testing.assert_allclose(pixel, [72.5, 26.25])
    np.testing.assert_allclose(camera_from_pixel(pixel, point[2], INTRINSICS), point)


def test_a_point_at_the_lens_has_finite_gradients():
    assert np.isfinite(jax.jacobian(pixel_from_camera)(np.zeros(3, np.float32), INTRINSICS)).all()


@pytest.mark.parametrize("fx", [0, -1, np.nan])
def test_impossible_cameras_are_refused(fx):
    with pytest.raises(InputError, match="camera"):
        Camera(fx, 100, 50, 50, 100, 100)


def test_view_coordinates_round_trip_and_keep_the_target_at_zero():
    target = np.array([1.0, -0.6, 2.0], np.float32)
    view, points = View.aimed_at(target), target + np.random.default_rng(0).normal(0, 0.3, (20, 3))
    np.testing.assert_allclose(view.from_camera(target), 0, atol=1e-6)
    np.testing.assert_allclose(view.to_camera(view.from_camera(points)), points, atol=1e-5)
    pixels = pixel_from_camera(points, INTRINSICS)
    np.testing.assert_allclose(view.from_pixels(pixels, INTRINSICS), view.from_camera(points)[:, :2], atol=1e-5)


@pytest.mark.parametrize(("focal", "ball"), [(300, (0, 0, 1.2)), (300, (0.9, -0.5, 2.0)), (900, (-0.4, 0.3, 5.0))])
def test_a_ball_looks_the_same_in_a_view_wherever_it_is(focal, ball):
    camera, ball = Camera(focal, focal, 199.5, 149.5, 400, 300), np.array(ball, np.float32)
    crop, in_frame = View.aimed_at(ball).crop(figures.render(ball[None], camera), camera.intrinsics, 33, 0.33)
    assert in_frame.all()
    assert crop[16, 16] == pytest.approx(-figures.RADIUS, abs=0.004)
    assert np.isfinite(crop).sum() * 0.01**2 == pytest.approx(np.pi * figures.RADIUS**2, rel=0.08)
