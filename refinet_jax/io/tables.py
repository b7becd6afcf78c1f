"""CSV tables, as scripts and spreadsheets save them."""

import csv
import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import TextIO, TypeVar

from refinet_jax.errors import InputError

Columns = TypeVar("Columns")
Rows = Iterator[tuple[int, list[str]]]

_TITLE_LINES = 20
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "<na>", "null", "none"}


def read_table(file: TextIO, columns: Callable[[list[str]], Columns | None], expected: str) -> tuple[Columns, Rows]:
    """What `columns` makes of the first row that it takes for a header, and each later row with its line number.

    Cells are parted by commas, semicolons or tabs. Titles above the header and blank rows are passed over. A row may
    end after its first cell, and the others are then empty.
    """
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip(",;\t\r\n "))
    first = ""
    for number, line in itertools.islice(lines, _TITLE_LINES):
        first = first or line.strip()
        delimiter = max(",;\t", key=line.count)
        _, header = next(_rows(iter([line]), delimiter, number - 1), (0, []))
        if (found := columns(header)) is not None:
            return found, _like_header(_rows(file, delimiter, number), header)
    raise InputError(f"its first row must name the columns {expected}, got {first[:80]!r}")


def _rows(lines: Iterator[str], delimiter: str, lines_before: int) -> Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield lines_before + reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {lines_before + reader.line_num}: {error}") from error


def _like_header(rows: Rows, header: list[str]) -> Rows:
    named = max(i for i, name in enumerate(header, 1) if name)
    for line, row in rows:
        if not any(row[1:]):
            row = row[:1] + [""] * (named - 1)
        if len(row) < named or any(row[len(header) :]):
            raise InputError(f"line {line} has {len(row)} cells, but the header has {named}")
        if row != header:  # files joined end to end repeat it
            yield line, row


def number(cell: str) -> float:
    """The number in a cell, with a decimal point or a decimal comma, or NaN if the cell says that there is none."""
    return math.nan if cell.lower() in _NO_VALUE else float(cell.replace(",", "."))


def whole_number(cell: str) -> int | None:
    """7 for `7`, `007` or `7.0`. `7.000` may be seven thousand, and is None like all other text."""
    whole = re.fullmatch(r"([0-9]{1,18})(?:[.,](?:00?|0{4,}))?", cell)
    return int(whole[1]) if whole else None
