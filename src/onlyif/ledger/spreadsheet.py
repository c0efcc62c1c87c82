"""CSV whose text a spreadsheet shows as it is."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

# What a spreadsheet would run as a formula, or turn into a number or a date; and the mark itself.
_NOT_TAKEN_AS_TEXT = re.compile(r"[\t\r\n']|\s*[-=+@\uff0b\uff0d\uff1d\uff20]|\s*\.?\d[-+\d\s.,:/%eE]*$")


def as_csv(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    out = io.StringIO()
    # Quoted, so that no part of a text begins a cell where the separator is a semicolon.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(head)
    writer.writerows([_cell(value) for value in row] for row in rows)
    return out.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="seconds")
    return f"'{value}" if isinstance(value, str) and _NOT_TAKEN_AS_TEXT.match(value) else value
