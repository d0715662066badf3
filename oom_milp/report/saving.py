"""Saving pages and pictures, and telling them from a user's own files."""

from __future__ import annotations

import re
from pathlib import Path

from oom_milp.report.style import Figure
from oom_milp.writing import first_bytes, replacing, require_replaceable, write_text

PAGE = re.compile(rb"<!doctype html>\s.*'nonce-slider'.* \xc2\xb7 oom-milp</title>", re.DOTALL)
MAKER = "oom-milp report"
MAKER_FIELD = {"png": "Software", "svg": "Creator", "pdf": "Creator"}
MOST_BYTES = 2**25  # no picture of a report is so large


def save(content: str | Figure, path: Path) -> None:
    """A page, or a figure in the format that the suffix names."""
    if isinstance(content, str):
        return write_text(path, content)
    kind = path.suffix[1:].lower()
    with replacing(path) as draft:
        content.savefig(draft, format=kind, metadata={MAKER_FIELD[kind]: MAKER})


def require_report_path(path: Path, force: bool = False) -> None:
    """Without `force`, a report replaces only a report's page or picture."""
    if not force:
        require_replaceable(path, "a page or a picture of a report", _is_ours)


def _is_ours(path: Path) -> bool:
    content = first_bytes(path, MOST_BYTES)
    if content.startswith((b"\x89PNG", b"<?xml", b"%PDF")):
        mark = re.escape(MAKER.encode())
        named = re.search(rb"Software\0%b|<dc:title>%b</dc:title>|/Creator \(%b\)" % (mark, mark, mark), content)
        return bool(named)
    return bool(PAGE.match(content[:4096]))
