"""Writing a certificate: one line of JSON with the claims, and then the search's records."""

from __future__ import annotations

import json
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from oom_milp.errors import InputError
from oom_milp.planners.members import Member
from oom_milp.rational import Rational

FORMAT, FORMAT_VERSION = "oom-milp certificate", 1


class CertificateWriter(ExitStack):
    """Records stream to a scratch file. The certificate appears whole, or not at all."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = Path(path)
        if self._path.is_dir() or not self._path.parent.is_dir():
            raise InputError(f"certificate {path} must name a file in a folder that exists")
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix=".", dir=self._path.parent)))
        self._records = self.enter_context((self._scratch / "records").open("w+b"))
        self.write = self._records.write

    def finish(self, best: Member | None, bound: Rational | None) -> None:
        claims = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "upper_bound": None if bound is None else str(bound),
            "value": best and str(best.value),
            "answer": best and list(map(str, best.answer)),
            "policy": best and [step.ravel().tolist() for step in best.policy.actions],
        }
        with (self._scratch / "whole").open("wb") as whole:
            whole.write(json.dumps(claims).encode() + b"\n")
            self._records.seek(0)
            shutil.copyfileobj(self._records, whole)
        (self._scratch / "whole").replace(self._path)
