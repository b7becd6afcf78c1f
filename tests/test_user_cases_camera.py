"""Lenses, colour cameras, mountings and wrong intrinsics, through the library."""

import dataclasses

import numpy as np
import pytest

import refinet_jax as rj
from refinet_jax.geometry.skeletons import COCO17
from refinet_jax.io.cameras import read_camera
from refinet_jax.keypoint_camera import settle
from refinet_jax.upright import upright
from tests import camera_files, figures, scenes
from tests.scenes import gap, model, room


def clean(name="default", keypoints=True):
    return model(name)(room().depth, room().camera, room().keypoints if keypoints else None)


@pytest.mark.parametrize("write", camera_files.ALL)
def test_the_camera_in_any_format_gives_the_same(tmp_path, write):
    (tmp_path / "camera").write_text(write(room().camera))
    assert gap(model()(room().depth, read_camera(tmp_path / "camera", (320, 240)), room().keypoints), clean()) == 0


@pytest.mark.parametrize("with_keypoints", [True, False])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fx": 570, "fy": 570, "cx": 319.5, "cy": 239.5, "width": 640, "height": 480}, "320x240 .* 640x480"),
        ({"fx": 570, "fy": 570, "cx": 319.5, "cy": 239.5}, "320x240 .* 640x480"),
        ({"fx": 142.5, "fy": 142.5, "cx": 79.5, "cy": 59.5}, "320x240 .* 160x120"),
        ({"fx": 1.93, "fy": 1.93}, "not in millimetres"),
        ({"cx": 0, "cy": 0}, "rows read as its columns"),
        ({"fx": 142.5, "fy": 142.5}, r"focal length is about (2[6-9]|3[01])\d pixels"),
    ],
)
def test_wrong_intrinsics_name_their_cause(change, cause, with_keypoints):
    with pytest.raises(rj.InputError, match=cause):
        model()(
            room().depth, dataclasses.replace(room().camera, **change), room().keypoints if with_keypoints else None
        )


def test_a_wide_lens_gives_the_same():
    # Its corners see farther out than the room's picture, whose edges it shows bent.
    camera = rj.Camera(285, 285, 163.2, 117.1, 320, 240, distortion=scenes.AZURE_LENS)
    depth, keypoints = scenes.through_lens(room(720, 960), camera), scenes.seen_by(camera, room().joints)
    sharp = room(720, 960).depth[1::3, 1::3]
    expected = model()(sharp, room().camera, room().keypoints)
    assert gap(model()(depth, camera, keypoints), expected) < 0.012
    assert gap(model()(depth, camera), model()(sharp, room().camera)) < 0.02
    assert gap(model()(depth, dataclasses.replace(camera, distortion=()), keypoints), expected) > 0.03


def test_straightening_blends_no_depths_and_loses_no_view():
    camera = rj.Camera(252, 252, 160.6, 166.4, 320, 288, distortion=scenes.AZURE_LENS, turns=1)
    numbered = np.arange(1, 320 * 288 + 1, dtype=np.float32).reshape(288, 320)
    straight = upright(camera).depth(numbered)
    assert np.isin(straight, [0, *numbered.ravel()]).all()
    assert np.isin(numbered, straight).mean() > 0.98
    assert np.isin(numbered[[0, -1]], straight).mean() > 0.98


@pytest.mark.parametrize("name", ["default", "refinet"])
def test_colour_keypoints_give_the_same_with_both_cameras(name):
    camera = scenes.with_color(room().camera)
    keypoints = scenes.seen_by(camera.color, room().joints, camera.color_from_depth)
    assert gap(model(name)(room().depth, camera, keypoints), clean(name)) < 0.004
    fractions = (keypoints + np.array([0.5, 0.5, 0])) / (1920, 1080, 1)
    assert gap(model(name)(room().depth, camera, fractions), clean(name)) < 0.004
    with pytest.raises(rj.InputError, match=r"outside the 320x240 depth map.*colour camera"):
        model(name)(room().depth, room().camera, keypoints)


def test_a_colour_keypoint_just_off_a_limb_stays_beside_it():
    camera, joints = scenes.with_color(room().camera, aside=0.15), room().joints[:1].copy()
    depth = figures.render(joints[0], room().camera)
    joints[0, 10, 0] -= figures.RADIUS + 0.03
    wanted = figures.keypoints(joints[:, :17], room().camera)[..., :2]
    assert not depth[tuple(np.rint(wanted[0, 10, ::-1]).astype(int))]
    depth[depth == 0] = 1000 * joints[0, 10, 2] + 1500
    pixels = scenes.seen_by(camera.color, joints, camera.color_from_depth)[..., :2]
    # At the wall's depth it would land five pixels away.
    assert np.abs(upright(camera).keypoints(pixels, COCO17, depth) - wanted)[0, 10].max() < 2


def test_the_frames_tell_whose_pixels_the_keypoints_are_in():
    both = scenes.with_color(room().camera)
    both = dataclasses.replace(both, color=rj.Camera(400, 400, 160, 120, 320, 240))
    in_color = scenes.seen_by(both.color, room().joints, both.color_from_depth)
    assert settle(both, [(room().depth, in_color)], COCO17) == both
    assert settle(both, [(room().depth, room().keypoints)], COCO17) == room().camera


def test_a_colour_image_is_registered_and_joints_go_back_onto_it():
    depth, camera, _ = scenes.mounted(room(), 2, False)
    view = upright(scenes.with_color(camera))
    straight = view.depth(depth)
    coordinates = np.stack(np.meshgrid(np.arange(1920), np.arange(1080)), axis=-1)
    columns, rows = np.rint(room().keypoints[0, 5:, :2]).astype(int).T
    surface = room().camera.rays(np.stack([columns, rows], axis=-1)) * straight[rows, columns, None] / 1000
    stored = np.resize(surface * (-1, -1, 1), (1, 17, 3))
    expected = scenes.seen_by(view.stored.color, stored, view.stored.color_from_depth)[0, :12, :2]
    np.testing.assert_allclose(view.color_pixels(surface), expected, atol=0.01)
    inside = (expected[:, 1] < 1079) & (expected[:, 1] > 0)
    np.testing.assert_allclose(view.color(coordinates, straight)[rows, columns][inside], expected[inside], atol=0.51)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_any_mounting_gives_the_same_left_and_right_included(turns, mirrored):
    depth, camera, keypoints = scenes.mounted(room(), turns, mirrored)
    assert gap(model()(depth, camera), clean(keypoints=False)) < 1e-4
    for name in ("default", "refinet"):
        assert gap(model(name)(depth, camera, keypoints), clean(name)) < 0.002


def test_a_pitched_camera_keeps_the_height_of_someone_walking_away():
    cosine, sine = np.cos(np.radians(15)), np.sin(np.radians(15))
    pitch = np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]])
    heights = []
    for away in (2.5, 3.5, 4.5):
        depth, camera, joints = scenes.alone(away, down=np.radians(15), eye=1.6)
        level = model()(depth, camera, figures.keypoints(joints[:17], camera)).xyz[0] @ pitch
        heights.append(level[COCO17.indices(("left_shoulder", "right_shoulder")), 1].mean())
    assert np.ptp(heights) < 0.03
