"""Saving pages and pictures, and telling them from a user's own files."""

from __future__ import annotations

import re
import zlib
from contextlib import suppress
from pathlib import Path

from matplotlib.image import imread

from oom_milp.report.style import Figure
from oom_milp.writing import first_bytes, replacing, require_replaceable, write_text

PAGE = re.compile(rb"<!doctype html>\s.*'nonce-slider'.* \xc2\xb7 oom-milp</title>", re.DOTALL)
MAKER = "oom-milp report"
MAKER_FIELD = {"png": "Software", "svg": "Creator", "pdf": "Creator"}
MOST_BYTES = 2**25  # no picture of a report is so large
# A picture from 0.1.0 or from `savefig` names only Matplotlib. It is known by the colour of its heading.
OLD_INK, OLD_HEADING = (0x1F, 0x29, 0x33), (slice(80), slice(400))  # the heading's rows and columns of pixels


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
        return bool(named) or (b"Matplotlib" in content and _has_old_heading(path, content))
    return bool(PAGE.match(content[:4096]))


def _has_old_heading(path: Path, content: bytes) -> bool:
    with suppress(OSError, SyntaxError, ValueError, zlib.error):  # a damaged file is not known to be ours
        if content.startswith(b"\x89PNG"):
            with path.open("rb") as file:
                pixels = (255 * imread(file, "png")[OLD_HEADING][..., :3]).round()
            return bool((pixels == OLD_INK).all(-1).sum() > 50)
        if content.startswith(b"<?xml"):
            return b"fill: #" + bytes(OLD_INK).hex().encode() in content
        ink = " ".join(f"{part / 255:.10f}".rstrip("0") for part in OLD_INK).encode() + b" rg"
        drawing = content.partition(b"\nstream\n")[2]
        return ink in b" ".join(zlib.decompressobj().decompress(drawing, MOST_BYTES).split())
    return False
