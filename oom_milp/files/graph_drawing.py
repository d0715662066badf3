"""A policy for people: as text, and as DOT for Graphviz. Users' names stay text in both.

Given the model, a drawing leaves out what cannot occur, and a first observation that is always the same.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from oom_milp.markup import printable
from oom_milp.pomdp import POMDP, Names, Policy
from oom_milp.pomdp.graph import NEVER, PolicyGraph

LONGEST_TREE = 60  # lines


class _Drawing:
    def __init__(self, policy: Policy | PolicyGraph, setting: POMDP | Names | None) -> None:
        self.graph = PolicyGraph.of(policy, setting if isinstance(setting, POMDP) else None)
        self.names = setting.names if isinstance(setting, POMDP) else setting or Names()
        self.horizon = len(self.graph.actions)
        self.starts_blind = (self.graph.edges[0] != NEVER).sum() == 1

    def label(self, kind: str, index: int) -> str:
        return printable(self.names.label(kind, index))

    def action(self, h: int, node: int) -> str:
        label = self.label("actions", self.graph.actions[h][node])
        return label if self.names.actions else f"action {label}"

    def branches(self, h: int, last: int) -> list[tuple[str, int]]:
        """The nodes of step h that follow node `last`, each with the observations that lead to it."""
        groups: dict[int, list[str]] = {}
        for o, node in enumerate(self.graph.edges[h][last].tolist() if h < self.horizon else []):
            if node != NEVER:
                groups.setdefault(node, []).append(self.label("observations", o))
        return [(" or ".join(seen), node) for node, seen in groups.items()]

    def tree(self) -> Iterator[str]:
        stack = [(0, seen, node) for seen, node in reversed(self.branches(0, 0))]
        while stack:
            h, seen, node = stack.pop()
            condition = "" if h == 0 and self.starts_blind else f"see {seen}: "
            yield "  " * h + condition + self.action(h, node)
            stack += [(h + 1, *branch) for branch in reversed(self.branches(h + 1, node))]

    def table(self) -> Iterator[str]:
        def exits(h: int, last: int) -> str:
            return "; ".join(f"see {seen} -> {h + 1}.{node}" for seen, node in self.branches(h, last))

        if not self.starts_blind:
            yield f"start: {exits(0, 0)}"
        for h, node in self.nodes():
            line = f"{h + 1}.{node}  {self.action(h, node)}"
            yield f"{line}: {exits(h + 1, node)}" if h + 1 < self.horizon else line

    def nodes(self) -> Iterator[tuple[int, int]]:
        return ((h, node) for h, actions in enumerate(self.graph.actions) for node in range(len(actions)))


def policy_text(policy: Policy | PolicyGraph, setting: POMDP | Names | None = None, lines: int | None = None) -> str:
    """An indented tree if that is short; else a line for each node, numbered step.node, and cut after `lines`."""
    drawing = _Drawing(policy, setting)
    if len(tree := list(islice(drawing.tree(), LONGEST_TREE + 1))) <= LONGEST_TREE:
        return "\n".join(tree)
    rows = drawing.table()
    shown = list(islice(rows, lines))
    if left := drawing.graph.nodes + (not drawing.starts_blind) - len(shown):
        shown.append(f"... and {left:,} more nodes")
    return "\n".join(shown)


def policy_dot(policy: Policy | PolicyGraph, setting: POMDP | Names | None = None) -> str:
    """Nodes are actions, and edges are observations."""
    drawing = _Drawing(policy, setting)
    lines = ["digraph policy {", "  rankdir=LR;", "  node [shape=box, style=rounded];"]
    if not drawing.starts_blind:
        lines.append("  start [shape=point];")
        lines += [f"  start -> n0_{node} [label={_quoted(seen)}];" for seen, node in drawing.branches(0, 0)]
    for h, node in drawing.nodes():
        lines.append(f"  n{h}_{node} [label={_quoted(drawing.action(h, node))}];")
        for seen, after in drawing.branches(h + 1, node):
            lines.append(f"  n{h}_{node} -> n{h + 1}_{after} [label={_quoted(seen)}];")
    return "\n".join([*lines, "}"]) + "\n"


def _quoted(text: str) -> str:
    """Graphviz reads backslash escapes and HTML entities even inside quotes."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
