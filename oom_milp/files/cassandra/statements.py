"""Cuts a `.pomdp` file into statements. Line ends mean nothing, so a statement runs until the next `keyword:`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from oom_milp.errors import InputError
from oom_milp.pomdp.checks import LARGEST_NUMBER

HEADERS = ("discount", "values", "states", "actions", "observations")
STARTS = ("start", "start include", "start exclude")
TABLES = ("T", "O", "R")
FILLERS = ("uniform", "identity", "reset")
NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
INDEX = re.compile(r"[0-9]{1,18}")
_WORD = re.compile(r"[:*]|[^\s:*]+")
_UNREADABLE = re.compile("[\0\ufffd]")


class Token(NamedTuple):
    text: str
    line: int

    def error(self, message: str) -> InputError:
        return InputError(f"line {self.line}: {message}")

    @property
    def quoted(self) -> str:
        return repr(self.text[:60])

    def number(self) -> float:
        if not NUMBER.fullmatch(self.text):
            advice = "; write decimals with a point, and put only spaces between numbers" if "," in self.text else ""
            raise self.error(f"expected a number, found {self.quoted}{advice}")
        if abs(number := float(self.text)) > LARGEST_NUMBER:
            raise self.error(f"{self.quoted} is beyond {LARGEST_NUMBER:g}")
        return number


class Statement(NamedTuple):
    """`keyword: index : index ... data`. Only T, O and R have indices."""

    keyword: Token
    indices: list[Token]
    data: list[Token]

    @property
    def title(self) -> str:
        return f"{self.keyword.text}: {' : '.join(index.text for index in self.indices)}".strip()


def statements(text: str) -> Iterator[Statement]:
    tokens = _tokens(text)
    words, at = [token.text for token in tokens] + ["", "", ""], 0

    def keyword_length(at: int) -> int:
        if words[at + 2] == ":" and f"{words[at]} {words[at + 1]}" in STARTS:
            return 2
        return int(words[at + 1] == ":")

    while at < len(tokens):
        length = keyword_length(at)
        keyword = Token(" ".join(words[at : at + max(length, 1)]), tokens[at].line)
        if not length or keyword.text not in HEADERS + STARTS + TABLES:
            known = ", ".join(f"{word}:" for word in (*HEADERS, "start", *TABLES))
            found = repr(keyword.text[:60] + (":" if length else ""))
            raise keyword.error(f"{found} is not part of the .pomdp format, whose statements begin with {known}")
        at += length + 1
        indices = []
        while keyword.text in TABLES and at < len(tokens):
            indices.append(tokens[at])
            at += 1
            if words[at] != ":":
                break
            at += 1
        first = at
        while at < len(tokens) and not keyword_length(at):
            at += 1
        yield Statement(keyword, indices, tokens[first:at])


def _tokens(text: str) -> list[Token]:
    tokens: list[Token] = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        code = line.partition("#")[0]
        if _UNREADABLE.search(code):
            raise InputError(f"line {number}: the text is not UTF-8; save the file as UTF-8")
        for word in _WORD.findall(code):
            if tokens and tokens[-1].text in ("+", "-") and NUMBER.fullmatch(tokens[-1].text + word):
                word = tokens.pop().text + word  # a sign may stand apart from its number
            tokens.append(Token(word, number))
    return tokens
