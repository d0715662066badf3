"""A bilinear program relaxed to one MILP: piecewise McCormick envelopes, and fixed cuts round the convex sets."""

from oom_milp.search.piecewise.digits import with_digits
from oom_milp.search.piecewise.relaxation import Relaxation
from oom_milp.search.piecewise.solving import Answer

__all__ = ["Answer", "Relaxation", "with_digits"]
