"""The error that users can mend, and how jobs report it."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any


class InputError(ValueError):
    """Something is wrong with what the user gave. The message is one line that names the cause."""


def import_extra(module: str) -> Any:
    """Imports a module of the training extra, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}: run pip install '.[train]' in the checkout") from error


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    """Ends the process with status 1 and no traceback on an error that the user can mend."""
    try:
        yield
    except (InputError, OSError) as error:
        # Reads that were in flight beside a failed one complain as they are dropped.
        sys.unraisablehook = lambda _: None
        sys.exit("error: " + " ".join(str(error).split()))
