"""A certificate file: one line of JSON with the claims, and then the search's records.

One that is about a policy has a first line that states the policy, and then its *parts*. Each is a whole certificate of
the first kind, for one objective of that policy.
"""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from os import SEEK_END
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any, BinaryIO, Final, Literal

from pydantic import BaseModel, Field, ValidationError

from oom_milp.formulation import OPTIMAL_VALUE, Formulation, Objective
from oom_milp.pomdp import Policy
from oom_milp.proof.member import Member
from oom_milp.proof.records import InvalidProof, require
from oom_milp.rational import Rational
from oom_milp.writing import is_stream, naming, replacing

FORMAT: Final = "oom-milp certificate"
LONGEST_CLAIMS = 2**25  # bytes; the largest policy takes an eighth of this
RATIO = r"^-?[0-9]+(/[1-9][0-9]*)?$"
Value = Annotated[str, Field(pattern=RATIO, max_length=10**6)]
Parameter = Annotated[str, Field(pattern=RATIO, max_length=2000)]
Action = Annotated[int, Field(ge=0, lt=2**31)]
Answer = Annotated[list[Parameter], Field(fail_fast=True)]
Actions = Annotated[list[Annotated[list[Action], Field(fail_fast=True)]], Field(fail_fast=True)]


class Claims(BaseModel, strict=True, extra="forbid"):
    format: Literal["oom-milp certificate"]
    format_version: Literal[1, 2]
    objective: str = OPTIMAL_VALUE.name
    upper_bound: Value | None  # None for an empty set
    value: Value | None  # None, like the next two, if no member was found
    answer: Answer | None
    policy: Actions | None
    formulation: list[dict[str, Any]] | None = None  # from version 2 on; None if no program was built
    price: Annotated[Value, Field(pattern=r"^[0-9]+(/[1-9][0-9]*)?$")] | None = None  # see formulation/ceiling.py

    @classmethod
    def of(
        cls,
        best: Member | None,
        bound: Rational | None,
        formulation: Formulation | None,
        objective: Objective,
        price: Rational | None = None,
    ) -> Claims:
        return cls(
            format=FORMAT,
            format_version=2,
            objective=objective.name,
            formulation=None if formulation is None else formulation.to_json(),
            price=None if price is None else str(price),
            upper_bound=None if bound is None else str(bound),
            value=None if best is None else str(best.value),
            answer=None if best is None else list(map(str, best.answer)),
            policy=None if best is None else listed(best.policy),
        )


class _Strict(BaseModel, strict=True, extra="forbid", defer_build=True):
    """Built when first used, since most plans need none of these."""


class Part(_Strict):
    kind: Literal["worst", "best", "regret"]
    size: Annotated[int, Field(ge=0)]  # in bytes


class Split(_Strict):
    sequence: Annotated[list[Action], Field(fail_fast=True)]


class Leaf(_Strict):
    weights: Annotated[list[Annotated[int, Field(ge=0, lt=2**64)]], Field(fail_fast=True)]


class AllPolicies(_Strict):
    """That no deterministic policy has a worst value above `upper_bound`. `mixtures.py` has the argument."""

    upper_bound: Value
    members: Annotated[list[Answer], Field(fail_fast=True)]
    tree: Annotated[list[Split | Leaf], Field(fail_fast=True)]


class PolicyClaims(_Strict):
    format: Literal["oom-milp certificate"]
    format_version: Literal[2]
    policy: Actions
    parts: Annotated[list[Part], Field(min_length=1, max_length=3)]
    all_policies: AllPolicies | None = None


class _Kind(BaseModel, defer_build=True):
    parts: Any = None


def listed(policy: Policy) -> list[list[int]]:
    return [step.ravel().tolist() for step in policy.actions]


def read_claims(file: BinaryIO) -> Claims | PolicyClaims:
    """Leaves the file at its first record, or at its first part."""
    line = file.readline(LONGEST_CLAIMS)
    require(line.endswith(b"\n"), "claims: the first line has no end, so this is no whole certificate")
    try:
        return (Claims if _Kind.model_validate_json(line).parts is None else PolicyClaims).model_validate_json(line)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidProof(": ".join(["claims", *map(str, fault["loc"][:1]), fault["msg"]])) from None


def _line(claims: BaseModel) -> bytes:
    return claims.model_dump_json().encode() + b"\n"


class CertificateWriter(ExitStack):
    """The claims come first but are known last, so records wait in a scratch file, which has no name to be left."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, folder = path, None if is_stream(path) else Path(path).resolve().parent
        with naming(path):  # now, so that a folder that refuses it costs no search
            self._records = TemporaryFile(dir=folder)  # noqa: SIM115
        self.callback(self._close_records)

    def _close_records(self) -> None:
        with suppress(OSError):  # closing flushes, and would hide a full disk's first error, which names the file
            self._records.close()

    def write(self, record: bytes) -> None:
        with naming(self._path):
            self._records.write(record)

    def discard_records(self) -> None:
        with naming(self._path):
            self._records.seek(0)
            self._records.truncate()

    def size(self, claims: Claims) -> int:
        with naming(self._path):
            return len(_line(claims)) + self._records.seek(0, SEEK_END)

    def copy_to(self, file: BinaryIO, claims: Claims) -> None:
        file.write(_line(claims))
        self._records.seek(0)
        shutil.copyfileobj(self._records, file)

    def finish(self, claims: Claims) -> None:
        with replacing(self._path) as draft, draft.open("wb") as file:
            self.copy_to(file, claims)


def write_parts(
    path: Path,
    policy: Policy,
    parts: Mapping[Any, tuple[CertificateWriter, Claims]],
    all_policies: AllPolicies | None = None,
) -> None:
    """One certificate about a policy, from the searches of each kind."""
    index = [Part(kind=kind, size=records.size(claims)) for kind, (records, claims) in parts.items()]
    first = PolicyClaims(format=FORMAT, format_version=2, policy=listed(policy), parts=index, all_policies=all_policies)
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(_line(first))
        for records, claims in parts.values():
            records.copy_to(file, claims)
