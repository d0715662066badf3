"""A confidence set, coloured by each member's optimal value, with the truth and the planned model marked."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator
from scipy import ndimage

from oom_milp.learning import Round
from oom_milp.pomdp import POMDP, Reward
from oom_milp.report.slices import Slice, Slicer
from oom_milp.report.style import INK, PALE, RED, heading, legend, literal
from oom_milp.sets import FiniteClass
from oom_milp.sets.space import CandidateSpace

PIXELS = 300
BAR_SHARE = 0.21  # of the axes' width, given up to the colour bar and its labels
MOST_NUMBERED = 100  # candidates


def _scale(axes: Axes, values: np.ndarray, reward: Reward) -> ScalarMappable:
    """Colours that span `values`, and their bar."""
    left, bottom, width, height = axes.get_position().bounds
    axes.set_position((left, bottom, width * (1 - BAR_SHARE), height))
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    pad = 0 if reward.difference(high, low) else abs(high) or 1  # equal values get the middle colour
    scale = ScalarMappable(Normalize(low - pad, high + pad), "viridis")
    if known.size:
        ticks = [low] if pad else MaxNLocator(4)
        bar = axes.figure.colorbar(scale, axes.inset_axes((1.04, 0, 0.04, 1)), ticks=ticks)
        bar.ax.tick_params(labelsize=8, length=2, pad=2)
        bar.ax.yaxis.offsetText.set(size=8, ha="left")
        bar.set_label("optimal value", size=9)
        bar.outline.set_visible(False)  # type: ignore[operator]
    return scale


def _mark_anchor(axes: Axes, place: np.ndarray, label: str) -> None:
    axes.plot(*place, "o", ms=8, mfc="white", mec=INK, mew=1.5, label=label, clip_on=False, zorder=6)


def _mark_planned(axes: Axes, place: np.ndarray, each: Round, in_picture: bool = True) -> None:
    label, face, edge = "planned model" if each.plan.upper_bound is None else "optimistic model", RED, "white"
    if not in_picture:
        label, face, edge = f"{label}, projected", "none", RED
    axes.plot(*place, "*", ms=18, mfc=face, mec=edge, mew=0.9, label=label, clip_on=False, zorder=5)


def _anchor_label(truth: POMDP | None, in_class: bool) -> str:
    return "best fit to all data" if truth is None else "true model" if in_class else "nearest to the truth"


def draw_slice(axes: Axes, slicer: Slicer, each: Round, cut: Slice, truth: POMDP | None, span: np.ndarray) -> None:
    """The colours cover `span` too, so that they can mean the same in every round."""
    scale = _scale(axes, np.append(cut.value, span), each.problem.reward)
    axes.set(xlim=cut.window[:, 0], xlabel=literal(slicer.labels[0], 44))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if cut.margin.ndim == 1:
        anchor, planned = _draw_line(axes, cut, scale)
    else:
        anchor, planned = cut.anchor, cut.planned
        _draw_plane(axes, cut, scale)
        axes.set(ylim=cut.window[:, 1], ylabel=literal(slicer.labels[1], 32))
    if not (cut.margin >= 0).any():
        axes.text(0.5, 0.9, "no member at this resolution", transform=axes.transAxes, ha="center", color=INK, size=9)
    _mark_anchor(axes, anchor, _anchor_label(truth, truth is not None and not slicer.models.fault(truth)))
    if planned is not None:
        _mark_planned(axes, planned, each, cut.holds_planned)
    legend(axes)


def _draw_plane(axes: Axes, cut: Slice, scale: ScalarMappable) -> None:
    margin, value = (
        ndimage.zoom(grid.T, PIXELS / len(grid), order=1, mode="nearest") for grid in (cut.margin, cut.value)
    )
    image = scale.to_rgba(np.where(margin >= 0, value, np.nan), bytes=True)
    axes.imshow(image, origin="lower", extent=tuple(cut.window.T.ravel()), aspect="auto", interpolation="none")
    axes.set_facecolor(PALE)
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.tick_params("y", labelrotation=90)  # a close-up's long numbers would push the label off the figure
    for label in axes.get_yticklabels():
        label.set_verticalalignment("center")


def _draw_line(axes: Axes, cut: Slice, scale: ScalarMappable) -> tuple[np.ndarray, np.ndarray | None]:
    """One parameter, as a coloured band. Returns where the marks go."""
    image = scale.to_rgba(np.where(cut.margin >= 0, cut.value, np.nan)[None], bytes=True)
    axes.axhspan(-1, 1, color=PALE, zorder=0)
    axes.imshow(image, extent=(cut.window[0, 0], cut.window[1, 0], -1, 1), aspect="auto", interpolation="none")
    axes.set(ylim=(-2, 2), yticks=[])
    axes.spines["left"].set_visible(False)
    return np.append(cut.anchor, 0), None if cut.planned is None else np.append(cut.planned, 0)


def draw_candidates(axes: Axes, models: FiniteClass, each: Round, truth: POMDP | None) -> None:
    """A tile for each candidate, row by row."""
    space, count = CandidateSpace(each.problem, models), len(models.candidates)
    values, columns = space.optimal_values(space.points) + space.shift, math.ceil(math.sqrt(1.3 * count))
    rows, members = math.ceil(count / columns), space.members
    scale, tiles = _scale(axes, values, each.problem.reward), np.zeros((rows * columns, 4))
    tiles[:count], tiles[members] = (0.925, 0.937, 0.949, 1), scale.to_rgba(values[members])
    axes.imshow(tiles.reshape(rows, columns, 4), aspect="auto", interpolation="none")
    if count <= MOST_NUMBERED:
        axes.hlines(np.arange(rows + 1) - 0.5, -0.5, columns - 0.5, "white", lw=2)
        axes.vlines(np.arange(columns + 1) - 0.5, -0.5, rows - 0.5, "white", lw=2)
        for index, tile in enumerate(tiles[:count]):
            ink = INK if tile[:3].mean() > 0.5 else "white"
            axes.text(index % columns - 0.42, index // columns - 0.4, str(index), size=6.5, va="top", color=ink)
    if truth is not None:
        place = np.array(divmod(models.locate(truth), columns)[::-1])
        _mark_anchor(axes, place, _anchor_label(truth, not models.fault(truth)))
    if each.plan.model is not None:
        _mark_planned(axes, np.array(divmod(models.locate(each.plan.model), columns)[::-1]), each)
    axes.set_axis_off()
    detail = f"The whole set: {len(members):,} of {count:,} candidates. Grey ones are ruled out."
    heading(axes, f"The confidence set in round {each.index}", detail)
    legend(axes)
