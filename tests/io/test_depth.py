import numpy as np
import pytest
from PIL import Image

from refinet_jax.errors import InputError
from refinet_jax.io import depth

COUNTS = np.array([[0, 1234, 65535], [40000, 8, 3000]], np.uint16)


@pytest.fixture
def png(tmp_path):
    Image.fromarray(COUNTS).save(tmp_path / "depth.png")
    return tmp_path / "depth.png"


def test_millimetres_are_kept_and_no_return_is_a_hole(png):
    read = depth.read_depth(png)
    assert read.dtype == np.uint16
    assert read.tolist() == [[0, 1234, 0], [40000, 8, 3000]]


def test_other_units_become_metres(png):
    read = depth.read_depth(png, 0.00025)
    assert read.dtype == np.float32
    np.testing.assert_allclose(read, [[0, 0.3085, 0], [10, 0.002, 0.75]], rtol=1e-6)


@pytest.mark.parametrize("unit", [0, -0.001, 1000, float("nan")])
def test_impossible_unit_is_refused(png, unit):
    with pytest.raises(InputError, match="metres in one count"):
        depth.read_depth(png, unit)


def test_metres_out_of_range_become_holes():
    metres = np.array([[1.2346, np.nan, np.inf, -np.inf, -1, 70]], np.float32)
    assert depth.to_millimetres(metres).tolist() == [[1235, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("mode", "kind", "named"),
    [("RGB", "png", "colour"), ("P", "png", "colour"), ("L", "png", "8-bit"), ("L", "jpeg", "JPEG")],
)
def test_pictures_of_depth_are_refused_with_advice(png, mode, kind, named):
    Image.new(mode, (4, 4)).save(png, kind)
    with pytest.raises(InputError, match=f"depth.png is .*{named}.*16-bit"):
        depth.read_depth(png)


@pytest.mark.parametrize("kept", [0, 20, 50])
def test_cut_off_file_is_named(png, kept):
    png.write_bytes(png.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"cannot read the depth file .*depth\.png"):
        depth.read_depth(png)


def test_a_wrong_checksum_is_noticed(png):
    data = bytearray(png.read_bytes())
    data[data.index(b"IEND") - 5] ^= 1
    png.write_bytes(data)
    with pytest.raises(InputError, match="cannot read the depth file"):
        depth.read_depth(png)


def test_size_limit(png, monkeypatch):
    monkeypatch.setattr(depth, "MAX_PIXELS", 5)
    with pytest.raises(InputError, match="3x2; the limit is 5"):
        depth.read_depth(png)


def frames_of(folder, *names):
    for name in names:
        (folder / name).touch()
    return [(number, path.name) for number, path in depth.find_frames(folder).items()]


def test_frames_come_in_numeric_order_without_unrelated_files(tmp_path):
    found = frames_of(tmp_path, "cam2_10.png", "cam2_2.PNG", "cam2_1.png", "._cam2_1.png", "3.txt", "preview.png")
    assert found == [(1, "cam2_1.png"), (2, "cam2_2.PNG"), (10, "cam2_10.png")]


def test_a_lone_unnumbered_file_is_frame_zero(png):
    assert depth.find_frames(png) == depth.find_frames(png.parent) == {0: png}


@pytest.mark.parametrize(
    ("names", "cause"),
    [(("01.png", "1.png"), "both frame 1"), (("a.png", "b.png"), "need frame numbers"), (("1.jpg",), "no PNG files")],
)
def test_unusable_folders_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        frames_of(tmp_path, *names)
