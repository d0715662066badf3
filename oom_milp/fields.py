"""The fields of a JSON object, read with errors that name the place."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from oom_milp.errors import InputError

NOTE = re.compile(r"_.*|name|title|source|comments?|notes?|remarks?", re.IGNORECASE)  # fields that are skipped


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Whole = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean)]


class Fields(BaseModel):
    """A JSON object. An unknown field is an error, since it is most likely a known one misspelt."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_notes(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {name: value for name, value in data.items() if not NOTE.fullmatch(str(name))}

    @classmethod
    def of(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as invalid:
            order = {"literal_error": 0, "extra_forbidden": 1}  # these explain the other errors
            raise InputError(cls._explain(min(invalid.errors(), key=lambda e: order.get(e["type"], 2)))) from None

    @classmethod
    def _explain(cls, error: Any) -> str:
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
        match error["type"]:
            case "missing":
                return f"{place} is missing"
            case "extra_forbidden":
                known = [field.alias or name for name, field in cls.model_fields.items()]
                close = difflib.get_close_matches(place.lower(), known, 1, cutoff=0.7)
                advice = f"did you mean {close[0]}?" if close else "to keep it as a note, begin its name with _"
                return f"{place} is not a field of this kind of file; {advice}"
            case "model_type":
                return f"{place or 'the file'} must be a JSON object"
        return f"{place} is {error['input']!r:.60}: {error['msg'].removeprefix('Value error, ')}"


@contextmanager
def within(place: Any, joint: str = ": ") -> Iterator[None]:
    """Put the name of a file or of an outer field before the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}{joint}{error}") from None
