"""JSON documents on disk: read with errors that name the place, and written whole or not at all."""

from __future__ import annotations

import json
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from oom_milp.errors import InputError
from oom_milp.fields import Fields, within
from oom_milp.writing import write_text

FORMAT_VERSION = 1
LARGEST_FILE = 256 * 2**20
DEEPEST_NESTING = 70  # a trajectory reward over the longest history tree has 60 levels


class Document(Fields):
    format_version: Literal[1] = 1
    description: str | None = None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise InputError(f"{name} is given twice")
        fields[name] = value
    return fields


def _require_shallow(data: Any) -> None:
    level = [data]
    for _ in range(DEEPEST_NESTING):
        kinds = set(map(type, level))  # a table's levels are all lists or all numbers, and need no loop in Python
        if not kinds & {dict, list}:
            return
        if kinds != {list}:
            level = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        level = list(chain.from_iterable(level))
    if {dict, list} & set(map(type, level)):
        raise RecursionError


def read_json(path: str | Path) -> Any:
    with within(path), open(path, "rb") as file:
        if len(text := file.read(LARGEST_FILE + 1)) > LARGEST_FILE:
            raise InputError(f"the file is larger than {LARGEST_FILE >> 20} MB")
        try:
            data = json.loads(text, object_pairs_hook=_without_repeats)
            _require_shallow(data)
        except json.JSONDecodeError as error:
            found = error.doc[error.pos : error.pos + 20]
            where = f"line {error.lineno}, column {error.colno}"
            raise InputError(f"not JSON at {where}, near {found!r}: {error.msg}") from None
        except RecursionError:
            raise InputError(f"lists are nested more than {DEEPEST_NESTING} deep") from None
        except UnicodeDecodeError as error:
            raise InputError(f"byte {error.start} is not UTF-8 text; save the file as UTF-8") from None
        except ValueError as error:
            raise InputError(str(error)) from None
    return data


def write_json(path: str | Path, data: dict[str, Any]) -> None:
    """After a kill at any moment, `path` holds all of its old content or all of the new."""
    write_text(path, json.dumps({"format_version": FORMAT_VERSION} | data, allow_nan=False) + "\n")
