"""How every file is written: whole or not at all, and never over a file of another kind by accident."""

from __future__ import annotations

import errno
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from oom_milp.errors import InputError

DRAFT = re.compile(r"\..*\.draft-[0-9a-f]{8}-(?P<process>\d{1,9})(\.[^.]*)?")
LONGEST_STEM, LONGEST_SUFFIX = 32, 8  # of a draft, whose name must fit wherever the file's own does


def require_replaceable(path: str | Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """Refuse to go on if writing `path` would lose anything but a file of this kind."""
    path = Path(path)
    if path.is_file() and path.stat().st_size and not is_of_kind(path):
        raise InputError(f"{path} exists, and is not {kind}; choose another name, or pass `force=True` to replace it")


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Gives the name of a draft to write, with the same suffix. The draft takes the place of `path` once it is whole.

    After an error or a kill, `path` holds what it held before. An OSError names `path`, and not the draft.
    A device or a pipe is not replaced: it is sent the whole draft.
    """
    with naming(path), (_sending if is_stream(path) else _renaming)(Path(path)) as draft:
        yield draft


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    """Any OSError names `path`. That of a full disk names no file by itself."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


def is_stream(path: str | Path) -> bool:
    """Whether `path` is a device or a pipe, such as /dev/null."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
    target = path.resolve()  # through a link, so that the link stays
    if target.exists() and not os.access(target, os.W_OK):  # a rename would ignore the file's own protection
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    _clear_drafts_once(target.parent)
    mark = f"{zlib.crc32(os.fsencode(target.name)):08x}-{os.getpid()}"
    draft = target.with_name(f".{target.name[:LONGEST_STEM]}.draft-{mark}{path.suffix[:LONGEST_SUFFIX]}")
    try:
        yield draft
        if target.exists():  # a new file has nothing to lose, and a run may write thousands
            with draft.open("r+b") as file:
                os.fsync(file)  # or a power cut could lose both the old content and the new
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _sending(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield (draft := Path(folder, path.name))
        with draft.open("rb") as source, path.open("wb") as stream:
            shutil.copyfileobj(source, stream)


def clear_leftovers(folder: Path, names: re.Pattern[str] = DRAFT) -> None:
    """Remove the files with such names, but for those whose name's `process` is still running."""
    for path in folder.glob(".*"):
        if (found := names.fullmatch(path.name)) and not _is_running(found.groupdict().get("process")):
            with suppress(OSError):
                path.unlink()


_clear_drafts_once = cache(clear_leftovers)  # a listing at every write would be slow in a folder of many rounds


def _is_running(process: str | None) -> bool:
    if process is None:
        return False
    if os.name == "posix":  # elsewhere signal 0 is not a mere question
        try:
            os.kill(int(process), 0)
        except OSError as error:
            return error.errno != errno.ESRCH
    return True


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", "backslashreplace")
