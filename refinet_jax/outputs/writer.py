"""Picks the format, and sees that files are whole, inputs safe and finished frames kept."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
from jaxtyping import Float, Int, Num

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.outputs import bvh, markers, rrd, tables, video
from refinet_jax.outputs.base import Format, Frame, SpooledFormat
from refinet_jax.outputs.motion import OTHER_PERSON, MotionFormat
from refinet_jax.outputs.spool import Journal, Spool

_FORMATS: dict[str, type[Format]] = {
    ".csv": tables.Csv,
    ".jsonl": tables.JsonLines,
    ".npz": tables.Npz,
    ".trc": markers.Trc,
    ".c3d": markers.C3d,
    ".bvh": bvh.Bvh,
    ".mp4": video.Mp4,
    ".gif": video.Gif,
    ".rrd": rrd.Rrd,
}
EXTENSIONS = tuple(_FORMATS)


class PoseWriter:
    """Writes frames to `NAME.partial.EXT`, and renames that to `path` when the `with` block ends well.

    If it ends in an error, `path` is untouched, the partial file is a valid one of the finished frames, and the error
    gets a note that says so. Making a writer checks the arguments and writes nothing.

    Args:
        path: The file to write. Its extension, in any letter case, is one of `EXTENSIONS`.
        inputs: Files that must not be overwritten.
        fps: Frames a second. TRC, C3D and BVH need it unless `length` is 1.
        length: Frame periods that the run covers, missing frames included, so that one too long is refused at once.
    """

    def __init__(
        self, path: Path | str, inputs: Iterable[Path | str] = (), fps: float | None = None, length: int | None = None
    ) -> None:
        path = Path(path)
        if path.suffix.lower() not in _FORMATS or path.is_dir():
            kinds = f"{', '.join(EXTENSIONS[:-1])} or {EXTENSIONS[-1]}"
            raise InputError(f"the output must be a {kinds} file, got {path}")
        self.path, self.partial = path, _tagged(path, ".partial")
        self.paths: list[Path] = []
        """The files written, once the block has ended: the output, then those of other people."""
        self._format = _FORMATS[path.suffix.lower()](path, fps, length)
        self._joints: tuple[str, ...] = ()
        self._tags = [""]
        existing = [*self._existing(self.path), *self._existing(self.partial)]
        for source in map(Path, inputs) if existing else ():
            if source.exists() and any(target.samefile(source) for target in existing):
                raise InputError(f"writing {path} would overwrite the input {source}; choose another output")

    @property
    def uses_depth(self) -> bool:
        """Whether `write` has a use for the depth map and camera."""
        return self._format.uses_depth

    def __enter__(self) -> Self:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._named_errors():
            if isinstance(self._format, SpooledFormat):
                self._journal: Journal = Spool(tempfile.TemporaryFile(buffering=0, dir=self.path.parent))
            else:
                self._journal = Journal(self.partial.open("wb", buffering=0))
        return self

    def write(
        self,
        frame: int,
        joints: Sequence[str],
        xyz: Float[np.ndarray, "people J 3"],
        sigma: Float[np.ndarray, "people J"],
        *,
        ids: Int[np.ndarray, "people"] | Sequence[int] | None = None,
        time: float | None = None,
        depth: Num[np.ndarray, "H W"] | None = None,
        camera: Camera | None = None,
    ) -> None:
        """Adds the next frame, with or without people. No argument is held on to.

        Args:
            frame: Its number.
            joints: The names, the same in every frame.
            xyz: Metres in the camera's frame. A joint that is not finite is missing.
            sigma: Metres.
            ids: Who each person is. The default is their place in `xyz`.
            time: Seconds, for all frames or for none.
            depth: Integer millimetres or float metres. MP4, GIF and RRD need it; TRC, C3D and BVH look for the floor
                in the frames that have it.
            camera: The one that the estimator was given with `depth`.
        """
        self._joints = tuple(joints)
        placed = np.isfinite(xyz).all(axis=-1)
        there = placed.any(axis=-1)
        whole = Frame(
            int(frame),
            None if time is None else float(time),
            self._joints,
            (np.arange(len(xyz)) if ids is None else np.asarray(ids, np.int64))[there],
            np.where(placed[..., None], xyz, np.nan)[there],
            np.where(placed & np.isfinite(sigma), sigma, np.nan)[there],
            depth,
            camera,
        )
        with self._named_errors():
            if isinstance(self._format, SpooledFormat) and isinstance(self._journal, Spool):
                self._journal.add(self._format.tick(whole), self._format.encode(whole))
            else:
                self._journal.append(self._format.encode(whole))

    def discard(self) -> None:
        """Call it before an error ends the block, if the frames so far are wrong: no partial file is then left."""
        self._journal.frames = 0

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        first, kept = error, 0
        with self._journal.file:
            try:
                # A full disk is tried again with fewer frames. So that they are not lost, one Ctrl-C only starts over.
                while not kept and (self._journal.frames or first is None):
                    try:
                        with self._named_errors():
                            kept = self._finish()
                    except InputError as failure:
                        first = first or failure
                        kept = self._shorten()
                    except KeyboardInterrupt as interrupt:
                        if isinstance(first, KeyboardInterrupt):
                            raise
                        first = interrupt
            finally:
                if not self._journal.frames or (isinstance(self._journal, Spool) and not kept):
                    self._remove(self.partial)
        first = first or self._clash()
        if first is None:
            self._publish()
            return
        if kept:
            self.paths = [_tagged(self.partial, tag) for tag in self._tags]
            first.add_note(f"kept {kept:,} finished frame{'' if kept == 1 else 's'} in {self.partial}")
        if first is not error:
            raise first

    def _finish(self) -> int:
        """Makes the partial files valid, and returns the number of frames in them."""
        if isinstance(self._format, SpooledFormat) and isinstance(self._journal, Spool):
            if not self._journal.frames:
                raise InputError(f"there are no frames to write to {self.path}")
            self._remove(self.partial)
            self._tags = []
            self._journal.trim()
            self._format.export(self._journal, self._joints, self._new_file)
        else:
            if not self._journal.frames:
                self._journal.append(self._format.empty())
            self._journal.trim()
        for tag in self._tags:
            with _tagged(self.partial, tag).open("r+b") as file:
                os.fsync(file.fileno())
        return self._journal.frames

    def _shorten(self) -> int:
        """After a failed `_finish`: drops frames that did not fit, and returns how many are already in a valid file."""
        if isinstance(self._journal, Spool) and self._journal.frames:
            self._journal.keep(self._journal.frames * 4 // 5)
            return 0
        return self._journal.frames

    def _new_file(self, tag: str) -> Path:
        self._tags.append(tag)
        return _tagged(self.partial, tag)

    def _clash(self) -> InputError | None:
        """With no older output, a file such as `walk.person1.trc` is one that the user has named, and must stay."""
        for tag in () if self.path.is_file() else self._tags:
            if (target := _tagged(self.path, tag)).exists():
                return InputError(f"writing {self.path} would overwrite {target}; move that, or choose another output")
        return None

    def _publish(self) -> None:
        older = self._existing(self.path) if self.path.is_file() else []
        self.paths = [_tagged(self.partial, tag).replace(_tagged(self.path, tag)) for tag in self._tags]
        for stale in set(older) - set(self.paths):
            stale.unlink()

    def _existing(self, path: Path) -> list[Path]:
        """What an earlier run left under this name: the file, and those of other people beside it."""
        found = [path]
        if isinstance(self._format, MotionFormat) and path.parent.is_dir():
            pattern = re.compile(re.escape(path.stem) + OTHER_PERSON + re.escape(path.suffix))
            found += [other for other in path.parent.iterdir() if pattern.fullmatch(other.name)]
        return [file for file in found if file.is_file()]

    def _remove(self, path: Path) -> None:
        for file in self._existing(path):
            file.unlink()

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write {self.partial}: {error.strerror or error}") from error


def _tagged(path: Path, tag: str) -> Path:
    return path.with_name(path.stem + tag + path.suffix)
