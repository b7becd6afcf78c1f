"""Opens depth of any kind, be it files, a stack or a bag, as one stream of frames."""

import dataclasses
from collections.abc import Generator
from pathlib import Path

from refinet_jax.errors import InputError
from refinet_jax.io import bags, depth, images, numbering
from refinet_jax.io.color import find_color, read_color
from refinet_jax.io.frames import DepthFrame, DepthSource

_VIDEOS = (".mkv", ".mp4", ".avi", ".mov", ".svo", ".svo2", ".oni", ".xef")


def open_depth(
    path: Path | str, unit: float | None = None, topic: str | None = None, color: Path | str | None = None
) -> DepthSource:
    """The depth frames at `path`, of which none is decoded yet.

    Args:
        path: a depth file, a folder of them, a stack or a bag.
        unit: metres in one stored value. By default a bag's own, else millimetres for integers and metres for floats.
        topic: the depth topic of a bag, or the array of an .npz file, where there are several.
        color: a colour file or a folder of them; for a bag's own colour, the bag again or its colour topic.
    """
    path, color = Path(path), None if color is None else Path(color)
    bag = _find_bag(path)
    if bag is None:
        source = _open_files(path, unit, topic)
    elif color is not None and (not color.exists() or color.samefile(path)):
        return bags.open_bag(bag, unit, topic, color.exists() or color.as_posix())
    else:
        source = bags.open_bag(bag, unit, topic)
    return source if color is None else _with_color(source, find_color(color, source.frames))


def _find_bag(path: Path) -> Path | None:
    """The bag that `path` stands for. A ROS 2 bag is its whole folder, whichever of its files is named."""
    if path.is_dir():
        stored = numbering.files_in(path, (*bags.SUFFIXES, ".zstd"))
        if stored and (path / bags.METADATA).is_file():
            return path
        if not stored or numbering.files_in(path, depth.SUFFIXES):
            return None
        if len(stored) > 1:
            raise InputError(f"{path} holds {len(stored)} bags; give one of them, such as {stored[0]}")
        return stored[0]
    if not path.exists() or (path.name != bags.METADATA and path.suffix.lower() not in bags.SUFFIXES):
        return None
    metadata = path.with_name(bags.METADATA)
    whole = metadata.is_file() and (path == metadata or path.name.encode() in metadata.read_bytes())
    return path.parent if whole else path


def _open_files(path: Path, unit: float | None, array: str | None) -> DepthSource:
    files = depth.find_frames(path)
    first = next(iter(files.values()))
    if first.suffix.lower() in _VIDEOS:
        raise InputError(f"{first} is a video or a camera maker's own recording; {images.HOW_TO_EXPORT}")
    if array is not None and first.suffix.lower() != ".npz":
        raise InputError(f"--topic picks from a bag or an .npz file, and {first} is neither")
    numbers = list(files) if len(files) > 1 else depth.frames_in(first, array)

    def read() -> Generator[DepthFrame, None, None]:
        if len(numbers) == len(files):
            for number, file in zip(numbers, files.values(), strict=True):
                yield DepthFrame(number, depth.read_depth(file, unit, array), str(file))
        else:
            for number, image in zip(numbers, depth.read_stack(first, unit, array), strict=True):
                yield DepthFrame(number, image, f"frame {number} of {first}")

    return DepthSource(numbers, list(files.values()), read, unit=unit)


def _with_color(source: DepthSource, files: dict[int, Path]) -> DepthSource:
    def read() -> Generator[DepthFrame, None, None]:
        for frame in source:
            yield dataclasses.replace(frame, color=read_color(files[frame.number])) if frame.number in files else frame

    return dataclasses.replace(source, paths=[*source.paths, *files.values()], read=read)
