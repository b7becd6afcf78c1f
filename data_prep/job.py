"""How the flag-driven jobs start and end."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from absl import app, flags, logging

from data_prep import builder
from refinet_jax.errors import InputError, one_line_errors


def _parse(argv: list[str]) -> list[str]:
    try:
        # Shells leave the tilde in --flag=~/folder.
        rest = flags.FLAGS([re.sub(r"^(--\w+=)(~.*)", lambda m: m[1] + os.path.expanduser(m[2]), arg) for arg in argv])
    except flags.Error as error:
        raise InputError(f"{error}; see --help") from error
    if rest[1:]:
        raise InputError(f"unexpected argument {rest[1]}; see --help")
    return rest


def launch(main: Callable[[], None], interrupted: str = "interrupted") -> None:
    """Parses the flags and calls `main`. An error that the user can mend ends the job with one line."""

    def quietly(_: list[str]) -> None:
        logging.set_verbosity(logging.ERROR)
        main()

    try:
        with one_line_errors():
            app.run(quietly, flags_parser=_parse)
    except KeyboardInterrupt:
        sys.exit(interrupted)


def run(build: Callable[[Path, Path], Mapping[str, int]]) -> None:
    """A builder's job: calls `build(source, data_dir)` and prints the sizes of the splits."""
    source = flags.DEFINE_string("source", None, "The folder to read.", module_name=sys.argv[0])
    data_dir = flags.DEFINE_string("data_dir", None, "The folder to write the data set to.", module_name=sys.argv[0])

    def main() -> None:
        if not (source.value and data_dir.value):
            raise InputError("--source and --data_dir are required; see --help")
        counts = build(Path(source.value), Path(data_dir.value))
        print(builder.report(data_dir.value, counts))

    launch(main, "interrupted; no data set was written")
