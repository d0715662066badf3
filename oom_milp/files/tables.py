"""Rows of results as an aligned table, as CSV or as JSON.

Text in a cell stays text: it is never read as markup, it cannot drive a terminal, and a spreadsheet will not run it.
Columns come in the order in which the rows first name them.
"""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from oom_milp.markup import printable

Row = Mapping[str, Any]  # a cell is text, a number, a truth value or None
FORMULA_START = re.compile(r'(^|;)(?=[ "]*[=+@-])')  # some spreadsheets also begin a cell after a semicolon


def _cell(value: Any) -> Any:
    """A NumPy scalar as a Python one, and a number that is not finite as None."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _grid(rows: Sequence[Row]) -> tuple[list[str], list[list[Any]]]:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return columns, [[_cell(row.get(name)) for name in columns] for row in rows]


def _shown(value: Any, style: str) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format(value, style) if isinstance(value, float) else printable(str(value))


def table_text(rows: Sequence[Row], styles: Mapping[str, str] | None = None) -> str:
    """For a person; print it as it is. `styles` gives some columns a format for their floats. No line is cut short."""
    names, cells = _grid(rows)
    columns = []
    for name, values in zip(names, zip(*cells, strict=True), strict=True):
        texts = [printable(name), *(_shown(value, (styles or {}).get(name, ".6g")) for value in values)]
        width, left = max(map(cell_len, texts)), any(isinstance(value, str) for value in values)
        pads = (" " * (width - cell_len(text)) for text in texts)
        columns.append([text + pad if left else pad + text for text, pad in zip(texts, pads, strict=True)])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _inert(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    return FORMULA_START.sub(r"\1'", printable(str(value)))


def csv_text(rows: Sequence[Row]) -> str:
    """A header and one line a row. Numbers keep every digit. Text that looks like a formula gets a leading `'`."""
    names, cells = _grid(rows)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(_inert, line) for line in ([names, *cells] if rows else []))
    return text.getvalue()


def json_rows(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Objects that all have every column, and that `json.dumps` takes without NaN."""
    names, cells = _grid(rows)
    return [dict(zip(names, line, strict=True)) for line in cells]
