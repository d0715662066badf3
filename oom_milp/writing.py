"""How every file is written: whole or not at all, and never over a file of another kind by accident."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Gives the name of a draft to write, with the same suffix. The draft takes the place of `path` once it is whole.

    After an error or a kill, `path` holds what it held before. An OSError names `path`, and not the draft.
    """
    target = Path(path).resolve()  # through a link, so that the link stays
    draft = target.with_name(f".{target.name}.draft-{os.getpid()}{target.suffix}")
    try:
        for stale in target.parent.glob(f".{glob.escape(target.name)}.draft-*"):  # left by a kill
            stale.unlink(missing_ok=True)
        yield draft
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
