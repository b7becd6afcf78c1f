import dataclasses
import json
import re
import types

import numpy as np
import pytest

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras import from_camera_info, read_calibration, read_camera, write_camera
from refinet_jax.io.yaml_files import read_yaml
from tests import camera_files as files
from tests import scenes

SIZE = 640, 480
CAMERA = Camera(fx=525.25, fy=526.5, cx=319.5, cy=239.25, width=640, height=480)
LENS = dataclasses.replace(CAMERA, distortion=(0.1, -0.2, 1e-05, -0.002, 0.03))
PAIR = scenes.with_color(CAMERA)
POSE = np.array(PAIR.color_from_depth)
OPEN3D = json.loads(files.open3d(CAMERA))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="camera"):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("write", files.ALL)
def test_every_format_gives_the_camera_however_it_was_saved(saved, write):
    camera = LENS if write in files.WITH_LENS else CAMERA
    text = write(camera)
    upper = text.upper().replace("OPENCV-MATRIX", "opencv-matrix")
    for resaved in (text, "\ufeff" + text, text.replace("\n", "\r\n"), upper, f"\n{text}\n\n"):
        assert read_camera(saved(resaved), SIZE) == camera


@pytest.mark.parametrize("write", files.ALL)
def test_decimal_commas_give_the_camera_or_are_named(saved, write):
    text = write(CAMERA)
    if write in (files.snapshot, files.headed):
        text = text.replace(",", ";")
    path = saved(re.sub(r"(?<=\d)\.(?=\d)", ",", text))
    if write in (files.ros, files.echoed, files.opencv, files.struct, files.open3d):
        with pytest.raises(InputError, match="decimal"):
            read_camera(path, SIZE)
    else:
        assert read_camera(path, SIZE) == CAMERA


@pytest.mark.parametrize("write", files.ALL)
def test_another_resolution_names_both_sizes(saved, write):
    with pytest.raises(InputError, match=r"320x240.*640x480"):
        read_camera(saved(write(CAMERA)), (320, 240))


@pytest.mark.parametrize(
    "flag",
    [
        "525.25,526.5,319.5,239.25",
        "[525.25, 526.5, 319.5, 239.25]",
        "525,25;526,5;319,5;239,25",
        "525.25,526.5, 319.5,239.25,",
    ],
)
def test_four_numbers_stand_for_a_file(flag):
    assert read_camera(flag, SIZE) == CAMERA


def test_open3d_metadata_and_realsense_give_the_unit(saved):
    calibration = read_calibration(saved(OPEN3D | {"depth_scale": 4000.0, "fps": 30}))
    assert (calibration.depth_unit, calibration.fps) == (0.00025, 30)
    assert read_calibration(saved(files.both(CAMERA, PAIR.color, depth_scale=0.00025)), SIZE).depth_unit == 0.00025
    assert dataclasses.astuple(read_calibration(saved({"intrinsic": OPEN3D, "extrinsic": [0] * 16})))[1:] == (
        None,
        None,
    )


def test_reads_what_it_writes(tmp_path):
    write_camera(tmp_path / "c.json", CAMERA)
    assert json.loads((tmp_path / "c.json").read_text()) == OPEN3D


def test_camera_info_is_rectified_binned_and_cropped(saved):
    rectified = read_camera(saved(files.ros(LENS)), rectified=True)
    assert rectified == Camera(0.9 * LENS.fx, 0.9 * LENS.fy, LENS.cx + 1, LENS.cy + 2, *SIZE)
    roi = types.SimpleNamespace(x_offset=20, y_offset=40, width=600, height=400)
    message = {"width": 640, "height": 480, "K": scenes.matrix(CAMERA).ravel(), "D": np.zeros(0), "roi": roi}
    assert from_camera_info(message | {"binning_x": 2, "binning_y": 2}) == Camera(
        262.625, 263.25, 149.75, 99.625, 300, 200
    )


def test_old_opencv_yaml_has_arrays_and_a_nested_camera(saved):
    path = saved(
        "%YAML:1.0\nNumber of cameras: 1\nCamera_1:\n  imgWidth: 640\n  imgHeight: 480\n  K: !!opencv-matrix\n"
        "    rows: 3\n    cols: 3\n    dt: f\n    data: [ 52525e-2, 0., 319.5, 0.,\n     526.5, 239.25, 0., 0., 1. ]\n"
    )
    np.testing.assert_array_equal(read_yaml(path)["Camera_1"]["K"], scenes.matrix(CAMERA))
    assert read_camera(path) == CAMERA


def test_a_file_with_two_cameras_gives_both(saved):
    struct = {"rotation": POSE[:3, :3].T.ravel().tolist(), "translation": POSE[:3, 3].tolist()}
    for text in (files.enumerated(CAMERA, PAIR.color, POSE), files.both(CAMERA, PAIR.color, depth_to_color=struct)):
        assert read_camera(saved(text), SIZE) == PAIR
        assert read_camera(saved(text), SIZE, keypoints_in="depth") == CAMERA
        assert read_camera(saved(text), (1920, 1080)) == PAIR.color
    backwards = read_camera(saved(files.both(CAMERA, PAIR.color, color_to_depth=np.linalg.inv(POSE).tolist())), SIZE)
    np.testing.assert_allclose(backwards.color_from_depth, POSE, atol=1e-12)


@pytest.mark.parametrize(
    "stored", [POSE.tolist(), POSE[:3].tolist(), {"R": POSE[:3, :3].tolist(), "T": POSE[:3, 3].tolist()}]
)
def test_the_colour_camera_and_extrinsics_may_come_apart(saved, stored):
    depth, color = saved(OPEN3D), saved(files.ros(PAIR.color), "color")
    assert read_camera(depth, SIZE, color_camera=color, extrinsics=saved(stored, "pose")) == PAIR
    with pytest.raises(InputError, match="give --extrinsics"):
        read_camera(depth, SIZE, color_camera=color)


def test_two_cameras_of_one_size_need_a_word(saved):
    color = dataclasses.replace(CAMERA, fx=617, fy=617)
    path = saved(files.both(CAMERA, color))
    with pytest.raises(InputError, match=r"both for 640x480.*--aligned"):
        read_camera(path, SIZE)
    assert (read_camera(path, SIZE, aligned=True), read_camera(path, SIZE, aligned=False)) == (color, CAMERA)


def test_an_azure_kinects_mode_follows_from_the_size(saved):
    def entry(place, numbers, pose):
        intrinsics = {"ModelParameters": numbers, "ModelType": "CALIBRATION_LensDistortionModelBrownConrady"}
        rt = {"Rotation": pose[:3, :3].ravel().tolist(), "Translation": pose[:3, 3].tolist()}
        return {"Location": f"CALIBRATION_CameraLocation{place}", "Intrinsics": intrinsics, "Rt": rt}

    lens = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0, 0, 0.002, 0.001]
    depth = entry("D0", [0.50218582, 0.50179535, 0.4928197, 0.49292713, *lens], np.eye(4))
    color = entry("PV0", [0.5, 0.5, 0.475, 0.625, *lens], POSE)
    path = saved(json.dumps({"CalibrationInformation": {"Cameras": [color, depth]}}) + "\0")
    narrow = read_camera(path, (640, 576))
    np.testing.assert_allclose(narrow.intrinsics, [504.647, 504.757, 321.738, 333.338], atol=1e-3)
    assert (narrow.distortion, narrow.color) == ((0.1, 0.2, 0.001, 0.002, 0.3, 0.4, 0.5, 0.6), None)
    aligned = read_camera(path, (1920, 1080))
    assert aligned.intrinsics.tolist() == [912, 900, 959.5, 539.5]
    both = read_camera(path, (640, 576), color_size=(1920, 1080))
    assert (both.color, both.color_from_depth) == (aligned, PAIR.color_from_depth)
    with pytest.raises(InputError, match=r"1280x720.*--color_size"):
        read_camera(path, (640, 576), keypoints_in="color")
    with pytest.raises(InputError, match="640x480 but the camera is for 640x576, 320x288"):
        read_camera(path, SIZE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (OPEN3D | {"intrinsic_matrix": [525, 0, 319.5, 0, 526, 239.5, 0, 0, 1]}, "column-major"),
        ({"width": 640, "height": 480, "K": OPEN3D["intrinsic_matrix"]}, "row-major"),
        ({"width": 640, "height": 480, "K": [0] * 9}, "not calibrated"),
        (OPEN3D | {"intrinsic_matrix": [525, 526, 319.5, 239.5]}, "4 numbers, not 9"),
        (OPEN3D | {"width": 640.5}, "whole numbers"),
        (OPEN3D | {"width": -1}, "positive"),
        (OPEN3D | {"depth_scale": -1}, "positive"),
        (files.ros(LENS).replace("plumb_bob", "omni"), "'omni' is not known"),
        ({"fx": 525}, "no 'fy'"),
        ({"focal": 525}, "expected Open3D"),
        ([1, 2], "2 numbers"),
        ("525 319.5 525 239.5", "in this order"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ('<?xml version="1.0"?>', "XML"),
        ("", "empty"),
        (b'{"width": 6', "not valid JSON"),
        (json.dumps(OPEN3D).encode("utf-16"), "save it as UTF-8"),
        (None, "No such file"),
    ],
)
def test_errors_name_the_file_and_the_cause(saved, tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"camera file .*camera: .*{cause}"):
        read_camera(tmp_path / "camera" if content is None else saved(content), SIZE)


@pytest.mark.parametrize("write", [files.assigned, files.printed, lambda c: files.assigned(c).replace(" =", ":")])
def test_two_cameras_in_a_row_are_refused(saved, write):
    with pytest.raises(InputError, match="keep only"):
        read_camera(saved(write(CAMERA) + write(dataclasses.replace(CAMERA, fx=615))), SIZE)


NAMED = {"fx": 525.25, "fy": 526.5, "cx": 319.5, "cy": 239.25}
MATRIX = {"K": [525.25, 0, 319.5, 0, 526.5, 239.25, 0, 0, 1]}
TERMS = dict(zip(("k1", "k2", "p1", "p2", "k3"), LENS.distortion, strict=False))


@pytest.mark.parametrize("pinhole", [NAMED, MATRIX, {"intrinsics": NAMED}])
@pytest.mark.parametrize("name", ["coeffs", "dist_coefs", "distortion_coefficient", "distortion"])
def test_a_lens_is_never_passed_over(saved, pinhole, name):
    for terms in (TERMS, list(TERMS.values())):
        assert read_camera(saved(pinhole | {name: terms}), SIZE) == LENS
    assert read_camera(saved(MATRIX | TERMS), SIZE) == LENS


@pytest.mark.parametrize(
    "content",
    [
        "width: 640, height: 480, ppx: 319.5, ppy: 239.25, fx: 525.25, fy: 526.5, model: None, coeffs: [0, 0, 0, 0, 0]",
        str(NAMED),
        NAMED | {"model": "D435"},
        "date: 0000-00-00\n" + files.ros(CAMERA),
    ],
)
def test_cameras_as_scripts_print_them(saved, content):
    assert read_camera(saved(content), SIZE) == CAMERA


FOUR = list(NAMED.values())


@pytest.mark.parametrize(
    "content",
    [
        {"intrinsics": FOUR},
        {"depth_intrinsics": FOUR, "imu": {"intrinsics": [0] * 12}},
        {"depth": {"intrinsics": NAMED}},
        {"depth": {"intrinsics": FOUR, "width": 640, "height": 480}},
        {"depth": {"intrinsics": scenes.matrix(CAMERA).tolist()}},
        "fx=525.25 fy=526.5 cx=319.5 cy=239.25",
        "fx = 525,25  fy = 526,5  cx = 319,5  cy = 239,25",
    ],
)
def test_intrinsics_nested_listed_or_on_one_line(saved, content):
    assert read_camera(saved(content), SIZE) == CAMERA


def test_what_stands_beside_the_intrinsics_counts(saved):
    beside = {"coeffs": LENS.distortion, "depth_scale": 0.00025}
    for content in (
        {"depth": {"intrinsics": NAMED} | beside},
        {"intrinsics": FOUR} | beside,
        {"depth_intrinsics": FOUR, "depth_coeffs": LENS.distortion, "depth_scale": 0.00025},
    ):
        calibration = read_calibration(saved(content), SIZE)
        assert (calibration.camera, calibration.depth_unit) == (LENS, 0.00025)


def test_two_cameras_of_different_sizes_that_state_none(saved):
    color = dict(zip(NAMED, (PAIR.color.fx, PAIR.color.fy, PAIR.color.cx, PAIR.color.cy), strict=True))
    color["coeffs"] = PAIR.color.distortion
    path = saved({"depth": NAMED, "color": color})
    assert (read_camera(path, SIZE), read_camera(path, (1920, 1080))) == (CAMERA, PAIR.color)
    with pytest.raises(InputError, match="images are 320x240"):
        read_camera(path, (320, 240))
    path = saved({"depth": NAMED, "color": color, "depth_to_color": POSE.tolist()})
    assert read_camera(path, SIZE, keypoints_in="depth") == CAMERA
    assert read_camera(path, SIZE, color_size=(1920, 1080)) == PAIR
    with pytest.raises(InputError, match=r"states no size.*--color_size"):
        read_camera(path, SIZE)
    with pytest.raises(InputError, match="images are 1280x720"):
        read_camera(path, SIZE, color_size=(1280, 720))


@pytest.mark.parametrize("huge", ["1e999", ".nan", "9" * 400], ids=["inf", "nan", "digits"])
@pytest.mark.parametrize("tag", ["", "!!opencv-matrix"])
def test_a_matrix_with_no_sane_size_is_refused(saved, huge, tag):
    with pytest.raises(InputError, match="numbers"):
        read_camera(saved(f"K: {MATRIX['K']}\nD: {tag}\n  rows: {huge}\n  cols: 1\n  data: [0, 0, 0, 0]"), SIZE)
