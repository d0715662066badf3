"""The unit in which each quantity is measured, so that no tolerance depends on the units of a user's numbers."""

from __future__ import annotations

import numpy as np

from oom_milp.search._relaxation.affine import enclose, new_forms
from oom_milp.search._relaxation.graph import FREE, Graph

ORDINARY = 2.0**10  # a width within this factor of 1 has the unit 1, for which the tolerances are tuned
FINEST = 2.0**-13  # of the size of a quantity's terms; in a smaller unit, their rounding would exceed the tolerances


def unit_of(width: np.ndarray, size: np.ndarray) -> np.ndarray:
    """For intervals of these widths, among numbers of these sizes. It is a power of 2, so scaling by it is exact."""
    wanted = np.maximum(width, np.minimum(FINEST * size, 1))
    unusual = (wanted > 0) & ((wanted < 1 / ORDINARY) | (wanted > ORDINARY))
    return np.where(unusual, np.ldexp(1.0, np.frexp(wanted)[1]), 1.0)


def with_units(graph: Graph, root: np.ndarray) -> Graph:
    """`graph`, with units from the widths that the root box allows each quantity's definition.

    `root` is given finite ends, in place.
    """
    forms = new_forms(graph)
    enclose(graph, root, forms)
    return graph._replace(unit=unit_of(forms.implied_width, forms.term_size))


def needs_rescaling(graph: Graph) -> bool:
    """Whether a free quantity or the objective is far from the scale for which a solver's tolerances are made."""
    free = np.flatnonzero(graph.kind == FREE)[1:]
    return bool(graph.unit[graph.objective] != 1 or (graph.unit[free] != 1).any())
