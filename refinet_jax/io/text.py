"""Opens users' text files."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from refinet_jax.errors import InputError


@contextlib.contextmanager
def open_text(path: Path, what: str, max_bytes: int) -> Iterator[TextIO]:
    """A UTF-8 file, with or without a byte-order mark. An `InputError` raised while it is open gains its name."""
    try:
        if (size := path.stat().st_size) > max_bytes:
            raise InputError(f"it has {size:,} bytes, and the limit is {max_bytes:,}")
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{what} {path}: it is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"{what} {path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{what} {path}: {error}") from error
