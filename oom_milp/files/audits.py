"""An audit as `audit --json` and `audit --csv` print it. A side that is infinite is null."""

from __future__ import annotations

from typing import Any

from oom_milp.files.documents import FORMAT_VERSION
from oom_milp.files.tables import json_rows
from oom_milp.learning.audit import Audit, Check

COLUMNS = ("round", "link", "left", "right", "slack", "holds", "cause", "where", "trivial", "empty")


def check_row(check: Check) -> dict[str, Any]:
    return {name: getattr(check, name) for name in COLUMNS}


def audit_json(audit: Audit) -> dict[str, Any]:
    rounds = [
        {
            "round": each.index,
            "checks": json_rows([check_row(check) for check in each.checks]),
            "totals": each.totals._asdict(),
            "terms": [term._asdict() for term in each.terms],
            "recovery": [step._asdict() for step in each.recovery],
        }
        for each in audit.rounds
    ]
    verdict = {
        "passed": audit.passed,
        "causes": audit.causes,
        "empty": [check.link for check in audit.empty],
        "constants": audit.constants,
    }
    return {"format_version": FORMAT_VERSION} | verdict | {"rounds": rounds}
