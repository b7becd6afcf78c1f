"""Files that may be local or in a bucket, through etils' path layer. It is imported only when needed."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

AnyPath = str | os.PathLike[str]


def in_bucket(path: AnyPath) -> bool:
    return "://" in os.fspath(path)


def write_whole(path: AnyPath, content: bytes) -> None:
    """Writes a file so that it is never seen half-written."""
    from etils import epath

    partial = epath.Path(os.fspath(path) + ".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.write_bytes(content)
    partial.replace(path)


@contextlib.contextmanager
def local_copy(path: AnyPath) -> Iterator[Path]:
    """The file itself, or a passing copy of one in a bucket."""
    if not in_bucket(path):
        yield Path(path)
        return
    from etils import epath

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        copy.write_bytes(epath.Path(path).read_bytes())
        yield copy
