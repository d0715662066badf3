"""The checker: whether a certificate's records prove an upper bound on a bilinear program.

It uses integers and rationals, rounds only outward, has no tolerance, and shares no code with the search.
Read records.py, box.py, rows.py, step.py and tree.py, in that order. docs/certificates.md has the argument.
"""

from oom_milp.proof.records import InvalidProof, require
from oom_milp.proof.tree import check_upper_bound

__all__ = ["InvalidProof", "check_upper_bound", "require"]
