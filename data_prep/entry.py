"""How the flag-driven jobs start and end."""

import os
import re
import sys
from collections.abc import Callable

from absl import app, flags, logging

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


def start(main: Callable[[], None], interrupted: str = "interrupted") -> None:
    """Parses the flags and calls `main`. An error that the user can mend ends the job with one line."""

    def quietly(_: list[str]) -> None:
        logging.set_verbosity(logging.ERROR)
        main()

    try:
        with one_line_errors():
            app.run(quietly, flags_parser=_parse)
    except KeyboardInterrupt:
        sys.exit(interrupted)
