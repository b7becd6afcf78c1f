"""The flags and the closing report that the builders' jobs share."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from absl import flags

from data_prep import checked, entry
from refinet_jax.errors import InputError
from refinet_jax.io.paths import in_bucket

_MOST_NOTES = 12


def define_builder_flags() -> None:
    flags.DEFINE_string("data_dir", None, "The folder to write the data set to.", module_name=sys.argv[0])
    flags.register_validator(
        "data_dir",
        lambda path: not in_bucket(path or ""),
        "build the set in a local folder, then copy that to the bucket",
    )
    flags.DEFINE_boolean("check_labels", True, "Whether to stop if the labels miss the body.", module_name=sys.argv[0])


def report(data_dir: Path, counts: Mapping[str, int]) -> None:
    """Prints what a build left out or doubted, then the sizes of its splits."""
    notes = checked.read_notes(data_dir)
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"and {len(notes) - _MOST_NOTES} more; see {data_dir / checked.NOTES}"]
    for note in notes:
        print(note, file=sys.stderr)
    print(f"{data_dir}: " + ", ".join(f"{count} {name}" for name, count in counts.items()) + " records")


def run(build: Callable[[Path, Path, bool], Mapping[str, int]]) -> None:
    """A builder's job: calls `build(source, data_dir, check_labels)` and reports on the set."""
    flags.DEFINE_string("source", None, "The folder to read.", module_name=sys.argv[0])
    define_builder_flags()

    def main() -> None:
        given = flags.FLAGS
        if not (given.source and given.data_dir):
            raise InputError("--source and --data_dir are required; see --help")
        report(Path(given.data_dir), build(Path(given.source), Path(given.data_dir), given.check_labels))

    entry.start(main, "interrupted; no data set was written")
