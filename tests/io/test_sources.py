import tracemalloc

import numpy as np
import pytest
from PIL import Image

from refinet_jax.errors import InputError
from refinet_jax.io.sources import open_depth

STACK = np.arange(1000, 1144, dtype=np.uint16).reshape(3, 6, 8)


def read(path, **options):
    source = open_depth(path, **options)
    frames = list(source)
    assert list(source.frames) == [frame.number for frame in frames]
    return list(source.frames), [frame.depth.tolist() for frame in frames]


def save_frames(folder, pattern, numbers, color=False):
    folder.mkdir(exist_ok=True)
    for number, values in zip(numbers, STACK, strict=False):
        picture = Image.new("RGB", (16, 9), (number, 0, 200)) if color else Image.fromarray(values)
        picture.save(folder / pattern.format(number))
    return folder


@pytest.mark.parametrize("stack", [STACK, STACK[..., None], STACK[:, None], np.asfortranarray(STACK)])
def test_a_stack_counts_from_zero(tmp_path, stack):
    np.save(tmp_path / "take7.npy", stack)
    assert read(tmp_path / "take7.npy") == read(tmp_path) == ([0, 1, 2], STACK.tolist())


def test_a_tiff_of_many_pages_is_a_stack(tmp_path):
    first, *rest = map(Image.fromarray, STACK)
    first.save(tmp_path / "take.tif", save_all=True, append_images=rest)
    assert read(tmp_path / "take.tif") == ([0, 1, 2], STACK.tolist())


def test_the_depth_is_found_in_an_archive(tmp_path):
    path = tmp_path / "take.npz"
    np.savez(path, ir=STACK * 0, Depth=STACK)
    assert read(path) == ([0, 1, 2], STACK.tolist())
    np.savez(path, K=np.eye(3), times=np.arange(3.0), rgb=np.zeros((3, 6, 8, 3)), frames=STACK)
    assert read(path) == ([0, 1, 2], STACK.tolist())
    np.savez(path, frame_10=STACK[2], frame_2=STACK[1], frame_1=STACK[0])
    assert read(path) == ([1, 2, 10], STACK.tolist())
    np.savez(path, cam1=STACK * 0, cam2=STACK)
    with pytest.raises(InputError, match=r"cam1 \[3, 6, 8\], cam2 .*--topic"):
        open_depth(path)
    assert read(path, topic="cam2") == ([0, 1, 2], STACK.tolist())


@pytest.mark.parametrize(("name", "save"), [("take.npy", np.save), ("take.npz", np.savez_compressed)])
def test_a_stack_is_never_loaded_whole(tmp_path, name, save):
    save(tmp_path / name, stack := np.ones((200, 120, 160), np.uint16))
    tracemalloc.start()
    count = sum(1 for _ in open_depth(tmp_path / name))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 200 and peak < stack.nbytes / 10


def test_frames_before_a_damaged_one_are_delivered(tmp_path):
    save_frames(tmp_path, "{}.png", [1, 2, 10])
    (tmp_path / "10.png").write_bytes(b"\x89PNG")
    frames = iter(open_depth(tmp_path))
    assert [next(frames).number, next(frames).number] == [1, 2]
    with pytest.raises(InputError, match=r"10\.png"):
        next(frames)


def test_one_folder_may_hold_depth_colour_and_more(tmp_path):
    save_frames(tmp_path, "depth_{}.PGM", [1, 2, 10])
    save_frames(tmp_path, "ir_{}.png", [10, 2, 1])
    save_frames(tmp_path, "color_{}.PNG", [1, 10], color=True)
    save_frames(tmp_path, "depth_colormap_{}.png", [1, 2], color=True)
    np.save(tmp_path / "openpose18.npy", np.ones((2, 18, 3)))
    (tmp_path / "5.png").mkdir()
    assert read(tmp_path) == ([1, 2, 10], STACK.tolist())
    source = open_depth(tmp_path, color=tmp_path)
    colors = [frame.color if frame.color is None else frame.color[0, 0].tolist() for frame in source]
    assert colors == [[1, 0, 200], None, [10, 0, 200]]
    assert len(source.paths) == 5


def test_one_colour_file_goes_with_one_depth_file(tmp_path):
    save_frames(tmp_path, "{}.png", [4])
    save_frames(tmp_path, "photo{}.ppm", [9], color=True)
    (frame,) = open_depth(tmp_path / "4.png", color=tmp_path / "photo9.ppm")
    assert (frame.number, frame.color.shape) == (4, (9, 16, 3))


@pytest.mark.parametrize(
    ("pattern", "numbers", "color", "cause"),
    [
        ("{}.jpg", [1, 2, 3], True, "colour frames 1 to 3, but .* 0 to 2, so they seem to count from different"),
        ("{}.jpg", [7, 8], True, "colour frames 7 to 8, but"),
        ("{}.png", [0, 1], False, "like depth"),
        ("{}.gif", [0], True, "no PNG, JPEG or PPM files"),
    ],
)
def test_unusable_colour_is_refused(tmp_path, pattern, numbers, color, cause):
    depth = save_frames(tmp_path / "depth", "{}.png", [0, 1, 2])
    with pytest.raises(InputError, match=cause):
        read(depth, color=save_frames(tmp_path / "color", pattern, numbers, color))


def test_a_video_is_refused_with_advice(tmp_path):
    (tmp_path / "take.MKV").touch()
    with pytest.raises(InputError, match=r"take\.MKV is a video.*16-bit"):
        open_depth(tmp_path / "take.MKV")
