"""Certificates taken apart and put together again, by the format in docs/certificates.md."""

import json
import struct
from dataclasses import dataclass, field

import numpy as np

from oom_milp.program.program import Shape


@dataclass
class Step:
    target: int
    end: float
    rows: list  # each is [code, multiplier, *vector]


@dataclass
class Record:
    box: int = 0
    cutoff: float = -np.inf
    steps: list = field(default_factory=list)
    split: int = -1
    at: float = 0.0

    def __bytes__(self):
        words = [word for step in self.steps for row in [[len(step.rows)], *step.rows] for word in row]
        count = len(self.steps)
        head = self.box, self.cutoff, count, len(words), self.split, self.at
        body = *(step.target for step in self.steps), *(step.end for step in self.steps), *words
        return struct.pack(f"<qdiiid{count}i{count}d{len(words)}f", *head, *body)


def vector_length(program, code):
    index, row_type = divmod(int(code), 8)
    if row_type != 6:
        return 0
    shape, members, *_ = program.sets[index]
    return round(len(members) ** 0.5) if shape == Shape.SEMIDEFINITE else len(members)


def take_apart(data, program):
    line, _, rest = data.partition(b"\n")
    records, position = [], 0
    while position < len(rest):
        box, cutoff, count, length, split, at = struct.unpack_from("<qdiiid", rest, position)
        body = struct.unpack_from(f"<{count}i{count}d{length}f", rest, position + 36)
        words, steps = iter(body[2 * count :]), []
        for target, end in zip(body[:count], body[count:], strict=False):
            steps.append(Step(target, end, []))
            for _ in range(int(next(words))):
                code = next(words)
                steps[-1].rows.append([code, *(next(words) for _ in range(1 + vector_length(program, code)))])
        records.append(Record(box, cutoff, steps, split, at))
        position += 36 + 12 * count + 4 * length
    return json.loads(line), records


def put_together(claims, records):
    return json.dumps(claims).encode() + b"\n" + b"".join(map(bytes, records))
