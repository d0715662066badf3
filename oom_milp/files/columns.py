"""Some named columns of a CSV file. Each is kept as its distinct texts, and for each row the number of its text."""

from __future__ import annotations

import csv
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from io import TextIOWrapper
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from oom_milp.errors import InputError

SEPARATORS = ",;\t| "
MOST_TITLE_LINES, LONGEST_HEADER = 100, 10**5
MOST_ROWS = 10**7
ROWS_AT_ONCE = 256  # many more would keep the garbage collector busy


class Column(NamedTuple):
    name: str
    texts: list[str]
    codes: np.ndarray  # [row]
    lines: np.ndarray  # [row]

    def read(self, meaning: Callable[[str], Any]) -> np.ndarray:
        """[row]: what each text means. An InputError of `meaning` gets the text's first line."""
        meanings = []
        for code, text in enumerate(self.texts):
            try:
                meanings.append(meaning(text))
            except InputError as error:
                found = f"{text!r:.60}" if text else "empty"
                raise InputError(f"line {self.lines[self.codes == code][0]}: {self.name} is {found}; {error}") from None
        return np.array(meanings, None if meanings else bool)[self.codes]


def read_columns(path: str | Path, needed: Sequence[str], optional: Sequence[str]) -> dict[str, Column]:
    """The header is the first line that has the needed names. Rows that are empty or repeat it are left out."""
    with open(path, "rb") as raw:
        encoding = json.detect_encoding(raw.peek(4)[:4])
        with TextIOWrapper(raw, encoding, "surrogateescape", newline="") as file:
            try:
                above, separator, header = _header(file, needed)
                places = {name: header.index(name) for name in (*needed, *optional) if name in header}
                if twice := [name for name in places if header.count(name) > 1]:
                    raise InputError(f"line {above}: the column {twice[0]} is given twice")
                return _rows(file, above, separator, len(header), places)
            except UnicodeError:
                raise InputError("the file is not text; save it as CSV in UTF-8") from None


def _header(file: TextIO, needed: Sequence[str]) -> tuple[int, str, list[str]]:
    """Its line, its separator, and its names in lower case."""
    nearest, missing = 0, list(needed)
    for number in range(1, MOST_TITLE_LINES + 1):
        line = file.readline(LONGEST_HEADER).casefold().lstrip("#")
        for separator in SEPARATORS:
            names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            if len(absent := [name for name in needed if name not in names]) < len(missing):
                nearest, missing = number, absent
            if not missing:
                return number, separator, names
    where = f"line {nearest} lacks {' and '.join(missing)}" if nearest else "no header was found"
    raise InputError(f"{where}; a log is CSV text with the columns {', '.join(needed)}")


def _rows(file: TextIO, above: int, separator: str, width: int, places: dict[str, int]) -> dict[str, Column]:
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    numbers: dict[str, dict[str, int]] = {name: defaultdict(count().__next__) for name in places}
    parts, total = [np.zeros((1 + len(places), 0), np.int32)], 0
    try:
        while rows := [(above + reader.line_num, row) for row in islice(reader, ROWS_AT_ONCE)]:
            if (total := total + len(rows)) > MOST_ROWS:
                raise InputError(f"the log has more than {MOST_ROWS:,} rows")
            for line, row in rows:
                if len(row) != width:
                    if any(map(str.strip, row[width:])):
                        raise InputError(f"line {line} has {len(row)} cells, and the header has {width}")
                    row += [""] * (width - len(row))
            cells = list(zip(*(row for _, row in rows), strict=False))
            codes = [list(map(numbers[name].__getitem__, cells[place])) for name, place in places.items()]
            parts.append(np.array([[line for line, _ in rows], *codes], np.int32))
    except csv.Error as error:
        raise InputError(f"line {above + reader.line_num}: {error}; is a quotation mark misplaced?") from None
    lines, *coded = np.hstack(parts)
    raw = [
        Column(name, [x.strip() for x in numbers[name]], own, lines) for name, own in zip(places, coded, strict=True)
    ]
    empty = np.all([column.read(lambda text: not text) for column in raw], 0)
    header = np.all([_is_its_name(column) for column in raw], 0)
    return {column.name: _kept(column, ~(empty | header)) for column in raw}


def _is_its_name(column: Column) -> np.ndarray:
    return column.read(lambda text: text.casefold() == column.name)


def _kept(column: Column, rows: np.ndarray) -> Column:
    """Only these rows, with one number for texts that differed only in their spaces."""
    used, codes = np.unique(column.codes[rows], return_inverse=True)
    numbers: dict[str, int] = {}
    merged = np.array([numbers.setdefault(column.texts[code], len(numbers)) for code in used.tolist()], int)
    return Column(column.name, list(numbers), merged[codes], column.lines[rows])
