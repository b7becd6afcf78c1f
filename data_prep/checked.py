"""What every builder does around writing its shards: draws a sheet, checks the labels and notes what it left out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from data_prep import builder, label_check
from data_prep.builder import Split
from data_prep.sheet import contact_sheet
from refinet_jax.errors import InputError
from refinet_jax.records import Layout, Record

SHEET = "contact_sheet.png"
NOTES = "notes.txt"

_JUDGED = 48
_FEWEST_JUDGED = 8
"""A smaller split is too little to judge by, unless the set has no larger one."""
_SHOWN = 24


def dropped(where: str, reasons: Mapping[str, int]) -> list[str]:
    """A note for each reason that cost `where` some frames."""
    return [f"skipped {count} frame{'s' * (count > 1)} of {where}: {why}" for why, count in reasons.items() if count]


def read_notes(data_dir: Path) -> list[str]:
    return (data_dir / NOTES).read_text("utf-8").splitlines() if (data_dir / NOTES).exists() else []


def _sample(splits: Sequence[Split], most: int) -> list[Record]:
    """Records from all over each split."""
    each = max(most // len(splits), 1)
    return [split.record(index) for split in splits for index in label_check.spread(split.count, each).tolist()]


def _draw(data_dir: Path, layout: Layout, splits: Sequence[Split]) -> None:
    sheet = contact_sheet(_sample(splits, _SHOWN), layout.skeleton)
    data_dir.mkdir(parents=True, exist_ok=True)
    sheet.save(data_dir / SHEET, compress_level=1)


def refuse(data_dir: Path, layout: Layout, splits: Sequence[Split], why: str) -> NoReturn:
    """Stops a build whose labels miss the body, and leaves a sheet of the `splits` at fault."""
    _draw(data_dir, layout, splits)
    raise InputError(f"{why}. See {data_dir / SHEET}; if the labels are right, pass --nocheck_labels")


def _warnings(data_dir: Path, layout: Layout, splits: Mapping[str, Split]) -> list[str]:
    warnings = []
    largest = max(splits.values(), key=lambda split: split.count)
    for name, split in splits.items():
        if split.count >= _FEWEST_JUDGED or split is largest:
            verdict = label_check.judge(split.record, split.count, _JUDGED)
            if verdict.refusal:
                refuse(data_dir, layout, [split], f"in the {name} split, {verdict.refusal}")
            if verdict.warning:
                warnings.append(f"warning: in the {name} split, {verdict.warning}")
    joints = np.stack([record["joints"] for record in _sample([largest], _JUDGED)])
    if label_check.sides_look_swapped(joints, layout.skeleton):
        warnings.append("warning: the knees bend backward, so left and right are swapped, or the sensor mirrors")
    return warnings


def build(
    data_dir: Path,
    layout: Layout,
    source: Mapping[str, Any],
    splits: Mapping[str, Split],
    notes: Sequence[str] = (),
    check: bool = True,
) -> dict[str, int]:
    """`builder.build`, but first checks the labels if `check`, and writes a sheet and the `notes` beside the set."""
    splits = {name: split for name, split in splits.items() if split.count}
    if splits and not builder.is_built(data_dir, source):
        lines = [*(_warnings(data_dir, layout, splits) if check else []), *notes]
        _draw(data_dir, layout, list(splits.values()))
        text = "".join(" ".join(line.split()) + "\n" for line in lines)
        (data_dir / NOTES).write_text(text, "utf-8", "backslashreplace")
    return builder.build(data_dir, layout, source, splits)
