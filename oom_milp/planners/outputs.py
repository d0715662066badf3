"""Where a planner may write. Without `force`, a certificate replaces only a certificate, and an export an export."""

from __future__ import annotations

import mmap
import re
from pathlib import Path

from oom_milp.errors import InputError
from oom_milp.writing import first_bytes, require_replaceable

EXPORT_SUFFIXES = (".lp", ".mps")
CERTIFICATE_OPENING = re.compile(rb'\s*\{\s*"format"\s*:\s*"oom-milp certificate"')
EXPORT_OPENING = re.compile(rb"\\ File written by HiGHS|(min|max)\s|NAME\b")
# Each column is named by its index and its meaning, and the first is the constant 1.
FIRST_COLUMNS = re.compile(rb"\sx0_1\s"), re.compile(rb"\sx1_[A-Za-z]")


def require_certificate_path(path: str | Path, force: bool = False) -> None:
    if not _in_a_folder(Path(path)):
        raise InputError(f"certificate {path} must name a file in a folder that exists")
    if not force:
        require_replaceable(path, "a certificate", _is_certificate)


def require_export_path(path: str | Path, force: bool = False) -> None:
    if Path(path).suffix not in EXPORT_SUFFIXES or not _in_a_folder(Path(path)):
        raise InputError(f"export {path} must name an {' or '.join(EXPORT_SUFFIXES)} file in a folder that exists")
    if not force:
        require_replaceable(path, "a MILP that oom-milp exported", _is_export)


def _in_a_folder(path: Path) -> bool:
    return path.parent.is_dir() and not path.is_dir()


def _is_certificate(path: Path) -> bool:
    return bool(CERTIFICATE_OPENING.match(first_bytes(path, 100)))


def _is_export(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(EXPORT_OPENING.match(content[:100])) and all(name.search(content) for name in FIRST_COLUMNS)
