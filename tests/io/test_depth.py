import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from refinet_jax.errors import InputError
from refinet_jax.io import depth, images

COUNTS = np.array([[0, 1234, 65535], [40000, 8, 3000]], np.uint16)
MM = np.arange(1000, 1048, dtype=np.uint16).reshape(6, 8)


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


@pytest.mark.parametrize("unit", [0, -0.001, 1, 1000, float("nan")])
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
    with pytest.raises(InputError, match=f"depth.png: it is .*{named}.*16-bit"):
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
    monkeypatch.setattr(images, "MAX_PIXELS", 5)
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
    [(("01.png", "1.png"), "both frame 1"), (("a.png", "b.png"), "need frame numbers"), (("1.jpg",), "no PNG.*raw")],
)
def test_unusable_folders_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        frames_of(tmp_path, *names)


def pgm(maxval):
    return lambda path: path.write_bytes(b"P5\n# a Kinect\n8 6\n%d\n" % maxval + MM.astype(">u2").tobytes())


def image(values, **options):
    return lambda path: Image.fromarray(values).save(path, **options)


def array(values):
    def save(path):
        with path.open("wb") as file:
            (np.savez_compressed if path.suffix == ".npz" else np.save)(file, values)

    return save


def float_tiff(dtype):
    """A deflated TIFF of metres, in layouts that Pillow does not write."""
    order, data = dtype[0], zlib.compress((MM / 1000).astype(dtype).tobytes())
    tags = {256: 8, 257: 6, 258: 8 * int(dtype[2]), 259: 8, 262: 1, 273: 122, 278: 6, 279: len(data), 339: 3}
    header = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(tags))
    directory = b"".join(struct.pack(order + "HHII", tag, 4, 1, value) for tag, value in tags.items())
    return lambda path: path.write_bytes(header + directory + bytes(4) + data)


def test_a_tiff_that_pillow_would_misread_is_refused(tmp_path):
    float_tiff(">f4")(tmp_path / "1.tif")
    with pytest.raises(InputError, match="compressed big-endian"):
        depth.read_depth(tmp_path / "1.tif")


@pytest.mark.parametrize(
    ("name", "save", "unit"),
    [
        ("1.PGM", pgm(65535), None),
        ("1.pgm", pgm(4095), None),
        ("1.TIF", image(MM, compression="tiff_lzw"), None),
        ("1.tiff", image(MM.astype(">u2")), None),
        ("1.tiff", image((MM / 1000).astype(np.float32)), None),
        ("1.tiff", image(MM.astype(np.float32)), 0.001),
        ("1.tiff", float_tiff("<f8"), None),
        ("1.png", image(MM * 10), 0.0001),
        ("1.NPY", array(MM[..., None].astype(">u2")), None),
        ("1.npy", array(np.asfortranarray(MM / 1000)), 1),
        ("1.npy", array(MM.astype(np.int64) * 1000), 1e-6),
        ("1.npz", array(MM[None].astype(np.int32)), None),
    ],
)
def test_every_format_gives_the_same_depth(tmp_path, name, save, unit):
    save(tmp_path / name)
    read = depth.read_depth(depth.find_frames(tmp_path)[1], unit)
    assert read.dtype in (np.uint16, np.float32)
    np.testing.assert_allclose(read * (1 if read.dtype == np.uint16 else 1000), MM, rtol=1e-6)


def test_every_form_of_hole_becomes_zero():
    assert depth.from_counts(np.array([[2.5, np.nan, np.inf, -np.inf, -1, 65535, 1e300]])).tolist() == [[2.5] + [0] * 6]
    assert depth.from_counts(np.array([[2500, -1, 65535, 65536 + 2500]])).tolist() == [[2500, 0, 0, 0]]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.zeros((6, 8, 3), np.uint8), "8-bit.*16-bit"),
        (np.zeros((6, 8, 3)), r"shape is \[6, 8, 3\]"),
        (np.full((6, 8), None), "pickles are not loaded"),
        (np.zeros((2, 6, 8)), "a stack of frames where one"),
    ],
)
def test_other_arrays_are_refused(tmp_path, values, cause):
    np.save(tmp_path / "1.npy", values)
    with pytest.raises(InputError, match=rf"1\.npy.*{cause}"):
        depth.read_depth(tmp_path / "1.npy")


def test_a_huge_array_is_refused_by_its_header(tmp_path):
    with (tmp_path / "1.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**5, 10**6)})
    with pytest.raises(InputError, match="1000000x100000; the limit"):
        depth.read_depth(tmp_path / "1.npy")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "save"), [("1.pgm", pgm(4095)), ("1.tif", image(MM)), ("1.npy", array(MM)), ("1.npz", array(MM))]
)
def test_other_cut_off_files_are_named(tmp_path, name, save):
    save(path := tmp_path / name)
    whole = path.read_bytes()
    for kept in (0, 9, 40, len(whole) - 30):
        path.write_bytes(whole[:kept])
        with pytest.raises(InputError, match=f"cannot read the depth file .*{name}"):
            depth.read_depth(path)
