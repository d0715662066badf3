"""A certificate file: one line of JSON with the claims, and then the search's records."""

from __future__ import annotations

import shutil
import uuid
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Annotated, BinaryIO, Literal

from pydantic import BaseModel, Field, ValidationError

from oom_milp.errors import InputError
from oom_milp.planners.members import Member
from oom_milp.proof import InvalidProof, require
from oom_milp.rational import Rational

LONGEST_CLAIMS = 2**25  # bytes; the largest policy takes an eighth of this
MOST_BUFFERED = 2**22  # bytes of records; beyond this they stream to disk
RATIO = r"^-?[0-9]+(/[1-9][0-9]*)?$"
Value = Annotated[str, Field(pattern=RATIO, max_length=10**6)]
Parameter = Annotated[str, Field(pattern=RATIO, max_length=2000)]
Action = Annotated[int, Field(ge=0, lt=2**31)]


class Claims(BaseModel, strict=True, extra="forbid"):
    format: Literal["oom-milp certificate"]
    format_version: Literal[1]
    upper_bound: Value | None  # None for an empty set
    value: Value | None  # None, like the next two, if no member was found
    answer: Annotated[list[Parameter], Field(fail_fast=True)] | None
    policy: Annotated[list[Annotated[list[Action], Field(fail_fast=True)]], Field(fail_fast=True)] | None


def read_claims(file: BinaryIO) -> Claims:
    """Leaves the file at its first record."""
    line = file.readline(LONGEST_CLAIMS)
    require(line.endswith(b"\n"), "claims: the first line has no end, so this is no whole certificate")
    try:
        return Claims.model_validate_json(line)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidProof(": ".join(["claims", *map(str, fault["loc"][:1]), fault["msg"]])) from None


class CertificateWriter(ExitStack):
    """The claims come first but are known last, so records wait in a scratch file. Nothing partial is left behind."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = Path(path)
        if self._path.is_dir() or not self._path.parent.is_dir():
            raise InputError(f"certificate {path} must name a file in a folder that exists")
        self._draft = self._path.with_name(f".{uuid.uuid4().hex}.part")
        self._file = self._draft.open("xb")  # now, so that a folder that refuses it costs no search
        self.callback(self._draft.unlink, missing_ok=True)
        self.enter_context(self._file)
        records = SpooledTemporaryFile(MOST_BUFFERED, dir=str(self._path.parent))  # noqa: SIM115
        self._records = self.enter_context(records)
        self.write = self._records.write

    def finish(self, best: Member | None, bound: Rational | None) -> None:
        claims = Claims(
            format="oom-milp certificate",
            format_version=1,
            upper_bound=None if bound is None else str(bound),
            value=None if best is None else str(best.value),
            answer=None if best is None else list(map(str, best.answer)),
            policy=None if best is None else [step.ravel().tolist() for step in best.policy.actions],
        )
        with self._file:
            self._file.write(claims.model_dump_json().encode() + b"\n")
            self._records.seek(0)
            shutil.copyfileobj(self._records, self._file)
        self._draft.replace(self._path)
