"""The figures of a sweep: means over the seeds, with their 95% confidence intervals."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oom_milp.errors import InputError
from oom_milp.learning.sweep import Group, Sweep
from oom_milp.report import style
from oom_milp.report.curves import floats
from oom_milp.report.style import Figure, heading, legend, literal, logarithmic, panels, remark

COLORS = style.BLUE, style.ORANGE, style.GREEN, style.RED, style.PURPLE, style.INK
DASHES = "-", "--", "-.", ":"
CURVES = {
    "regret": "Cumulative suboptimality",
    "bound": "The proof's bound, valid if audits pass",
    "suboptimality": "Suboptimality of the policy in use",
    "optimism": "Planned value minus the true optimum",
}
LEGEND_LINE = 0.19  # inches


class SweepFigures:
    """Each method makes a new Matplotlib figure, whose `savefig` writes PNG, SVG or PDF."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep

    @property
    def comparisons(self) -> list[list[Group]]:
        """The groups, in lots that fit one figure: all together if they are few, and else instance by instance."""
        groups, most = self.sweep.groups, len(COLORS)
        lots: dict[str, list[Group]] = {}
        for group in groups:
            lots.setdefault(group.instance, []).append(group)
        wholes = list(lots.values()) if most < len(groups) > len(lots) else [list(groups)]
        return [whole[first : first + most] for whole in wholes for first in range(0, len(whole), most)]

    def curve(self, quantity: str = "regret", groups: Sequence[Group] | None = None) -> Figure:
        """One of regret, bound, suboptimality and optimism against the iteration; by default for every group."""
        if quantity not in CURVES:
            raise InputError(f"quantity is {quantity!r}; it must be one of {', '.join(CURVES)}")
        groups = groups or self.sweep.groups
        figure, (axes,) = panels(extra=LEGEND_LINE * max(len(groups) - 3, 0))
        heading(axes, CURVES[quantity], "Means over the seeds, with 95% confidence intervals.")
        curves = [self.sweep.curve(group, quantity) for group in groups]
        tables = [floats(value for each in curve.values() for value in each[2:]).reshape(-1, 3) for curve in curves]
        means = np.concatenate(tables)[:, 0]
        if not np.isfinite(means).any():
            remark(axes, "No finished runs have this.")
            return figure
        logarithmic(axes.xaxis)
        if quantity in ("regret", "bound") and (means > 0).any():
            logarithmic(axes.yaxis)
            axes.set_ylim(means[means > 0].min() / 2, 2 * np.nanmax(means))
            style.widen_to_decades(axes)
        else:
            axes.axhline(0, color=style.GREY, linewidth=0.6)
        floor, lines = axes.get_ylim()[0] if axes.get_yscale() == "log" else -np.inf, []
        for index, (label, curve, table) in enumerate(zip(labels(groups), curves, tables, strict=True)):
            (mean, low, high), color = table.T, COLORS[index % len(COLORS)]
            if floor > 0 and len(mean) and (mean <= 0).all():
                label += ": never above 0"
            axes.fill_between(list(curve), np.maximum(low, floor), high, color=color, alpha=0.15, linewidth=0)
            lines += axes.plot(list(curve), mean, DASHES[index % len(DASHES)], color=color, label=literal(label, 68))
        axes.set_xlabel("iteration")
        legend(axes, lines, columns=1)
        return figure

    def every(self) -> dict[str, Figure]:
        """Each curve of each comparison, by name."""
        lots = self.comparisons
        return {
            f"{quantity}-{index + 1}" if len(lots) > 1 else quantity: self.curve(quantity, groups)
            for index, groups in enumerate(lots)
            for quantity in CURVES
        }


def labels(groups: Sequence[Group]) -> list[str]:
    """What tells each group from the others."""
    parts = [(group.instance, group.set, f"radii x {group.radius_scale:g}", group.planner) for group in groups]
    varies = [len(set(column)) > 1 for column in zip(*parts, strict=True)]
    shown = varies if any(varies) else [True, False, False, True]
    return [", ".join(text for text, wanted in zip(row, shown, strict=True) if wanted) for row in parts]
