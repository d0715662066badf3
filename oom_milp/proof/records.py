"""Reading a certificate's records. They are only hints: all that is checked here is that they are numbers."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

HEAD = struct.Struct("<qdiiid")
MOST_STEPS, MOST_WORDS = 2**16, 2**22  # in one record
NO_SPLIT = -1


class InvalidProof(Exception):
    """A certificate does not prove its claims. The message names the step that fails."""


def require(holds: object, fault: str) -> None:
    if not holds:
        raise InvalidProof(fault)


class Head(NamedTuple):
    box: int
    cutoff: float
    steps: int
    words: int
    split: int  # a quantity, or NO_SPLIT
    at: float

    def body_bytes(self) -> int:
        return 12 * self.steps + 4 * self.words


def read_head(file: BinaryIO) -> Head:
    head = Head(*HEAD.unpack(_read(file, HEAD.size)))
    require(0 <= head.steps <= MOST_STEPS and 0 <= head.words <= MOST_WORDS, "its length is impossible")
    require(head.cutoff < math.inf and math.isfinite(head.at), "its cutoff or its split point is not a number")
    return head


def read_body(file: BinaryIO, head: Head) -> tuple[list[tuple[int, float]], Iterator[float]]:
    """Each step's target and new end, and the words of all the steps."""
    steps = head.steps
    body = struct.unpack(f"<{steps}i{steps}d{head.words}f", _read(file, head.body_bytes()))
    require(all(map(math.isfinite, body)), "its record holds a number that is not finite")
    return list(zip(body[:steps], body[steps : 2 * steps], strict=True)), iter(body[2 * steps :])


def _read(file: BinaryIO, size: int) -> bytes:
    data = file.read(size)
    require(len(data) == size, "the file is cut short")
    return data
