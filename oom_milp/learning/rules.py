"""The rule that a run's settings name, applied to the data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from oom_milp.addresses import load_function
from oom_milp.errors import InputError
from oom_milp.sets import ConfidenceSet, Data, StatedSet
from oom_milp.sets.confidence import require_stated
from oom_milp.sets.likelihood.rule import likelihood_set
from oom_milp.sets.moments.rule import moment_set
from oom_milp.sets.rule import Rule

SHIPPED: dict[str, Rule] = {"moments": moment_set, "likelihood": likelihood_set}


def rule_named(name: str | Rule) -> Rule:
    """A shipped set's rule, a user's by its address, or a function itself."""
    if not isinstance(name, str):
        return name
    return SHIPPED[name] if name in SHIPPED else load_function(name, "set")


def next_set(rule: Rule, data: Data) -> Any:
    """A set that holds its `data`. A user's becomes its plain constraints, which need none of the user's code."""
    if rule in SHIPPED.values():
        return rule(data)
    try:
        made = rule(data)
        if isinstance(made, ConfidenceSet):
            require_stated(made)
            made.require_suitable(data.models, data.reward)
            made = made.statement(data.sizes).constraints
        if not isinstance(made, Iterable):
            raise InputError(f"it returned {made!r:.60}, not a ConfidenceSet or its constraints")
        stated = StatedSet(data.sizes, tuple(made), data.seen)
        stated.statement(data.sizes)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"the set's rule failed after {data.seen.total:,} episodes: {cause}") from error
    return stated
