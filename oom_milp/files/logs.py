"""From a log, with one row for each step, to episodes. What is wrong or in doubt is refused with its line."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oom_milp.errors import InputError
from oom_milp.files.columns import Column, read_columns
from oom_milp.learning import Task
from oom_milp.pomdp import POMDP, Reward
from oom_milp.pomdp.episodes import ENDED, Episodes, EpisodeTree
from oom_milp.sets import FiniteClass

COLUMNS = "episode", "step", "observation", "action"
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
NOTHING = "", "na", "n/a", "nan", "none", "null", "-"
ROUNDING = 1e-9  # of a reward, relative to its size


class Log(NamedTuple):
    episodes: Episodes  # the distinct ones
    reward: Reward  # the task's; if the log's rewards are data, with those of hidden states put on the moves


def read_log(path: str | Path, task: Task, discount: float = 1.0) -> Log:
    """`discount` is in the task's rewards, and not in the log's."""
    columns = read_columns(path, COLUMNS, ["reward"])
    if not len(lines := columns["step"].lines):
        raise InputError("the log has a header, but no rows")
    rows = _rows_by_episode(columns["episode"], columns["step"], task.sizes.horizon)

    def by_episode(values: np.ndarray) -> np.ndarray:
        return np.where(rows == ENDED, ENDED, values[rows])

    seen, played = (by_episode(columns[name].read(_index_of(task, name))) for name in ("observation", "action"))
    if _starts_blank(task):
        seen[:, 0] = np.maximum(seen[:, 0], 0)
    played, goes_on = played[:, :-1], rows[:, 1:] != ENDED
    _refuse(lines[rows[(seen == ENDED) & (rows != ENDED)]], "the observation is missing")
    _refuse(lines[rows[:, :-1][(played == ENDED) & goes_on]], "the action is missing, and the episode goes on")

    reward, paid, amounts = _on_moves(task.reward), None, columns.get("reward")
    if reward.transition is None or amounts is None or all(text.casefold() in NOTHING for text in amounts.texts):
        reward, played = task.reward, np.where(goes_on, played, ENDED)
    else:
        given = (rows[:, :-1] != ENDED) & amounts.read(lambda text: text.casefold() not in NOTHING)[rows[:, :-1]]
        _refuse(lines[rows[:, :-1][goes_on & ~given]], "the reward is missing, and other rows have one")
        played = np.where(given, played, ENDED)
        paid = _payments(amounts, rows, seen, played, reward, discount)
    episodes = Episodes(seen, played, np.ones(len(seen), np.int64), paid)
    task, distinct = replace(task, reward=reward), Episodes.merged([episodes])
    if len(_impossible(task, distinct)):
        _refuse_impossible(task, episodes, by_episode(lines))
    return Log(distinct, reward)


def _refuse(lines: np.ndarray, fault: str) -> None:
    if len(lines):
        raise InputError(f"line {lines.min()}: {fault}")


def _readings(text: str) -> set[float]:
    """The numbers that a text may stand for. 1,000 is a thousand in some countries and one in others."""
    text, found = re.sub(r"[\s']", "", _folded(text)).replace("\N{MINUS SIGN}", "-"), set()
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)  # as accounts write a loss
    for point, comma in (".,", ",."):
        grouped = re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{comma}]\d{{3}})+([{point}]\d*)?", text)
        plain = (text.replace(comma, "") if grouped else text).replace(point, ".")
        if (grouped or comma not in text) and NUMBER.fullmatch(plain) and math.isfinite(float(plain)):
            found.add(float(plain))
    return found


def _whole(text: str) -> int | None:
    """Steps and indices are small, so 1.000 is 1."""
    least = min(_readings(text), default=-1.0)
    return int(least) if 0 <= least < 2**31 and least.is_integer() else None


def _rows_by_episode(episode: Column, step: Column, horizon: int) -> np.ndarray:
    """[episode, h]: the row, or ENDED."""

    def step_number(text: str) -> int:
        if (number := _whole(text)) is None:
            raise InputError("it must be a whole number, counted from 0 or from 1")
        return number

    _refuse(episode.lines[episode.read(lambda text: not text)], "the episode is missing")
    steps = step.read(step_number)
    first, order = min(steps.min(), 1), np.lexsort((steps, episode.codes))
    lengths = np.bincount(episode.codes)
    due = np.arange(len(order)) - (lengths.cumsum() - lengths).repeat(lengths) + first
    if len(wrong := np.flatnonzero(steps[order] != due)):
        place, row = wrong[0], order[wrong[0]]
        where = f"line {step.lines[row]}: episode {episode.texts[episode.codes[row]]:.60}"
        if steps[row] < due[place]:
            raise InputError(f"{where} has step {steps[row]} again, after line {step.lines[order[place - 1]]}")
        raise InputError(f"{where} has step {steps[row]}, but no step {due[place]}")
    _refuse(step.lines[steps - first >= horizon], f"the episode has more steps than the model's `horizon`, {horizon}")
    rows = np.full((len(lengths), horizon), ENDED)
    rows[episode.codes, steps - first] = np.arange(len(steps))
    return rows


def _index_of(task: Task, kind: str) -> Callable[[str], int]:
    """A name, in any letter case that leaves no doubt, or an index. If a name is a number, no index is read."""
    labels, size = getattr(task.names, f"{kind}s"), getattr(task.sizes, f"{kind}s")
    takes_indices = all(_whole(label) in (None, index) for index, label in enumerate(labels))

    def index(text: str) -> int:
        if text in labels:
            return labels.index(text)
        number = _whole(text)
        alike = [i for i, label in enumerate(labels) if _folded(label) == _folded(text)]
        alike = alike or [i for i, label in enumerate(labels) if number is not None and _whole(label) == number]
        if len(alike) == 1:
            return alike[0]
        if takes_indices and number is not None and number < size:
            return number
        if text.casefold() in NOTHING:
            return ENDED
        ways = [", ".join(labels)[:300]] if labels else []
        ways += [f"0 to {size - 1}"] if takes_indices else []
        advice = "; save the file as UTF-8" if re.search("[\udc80-\udcff]", text) else ""
        raise InputError(f"the model's {kind}s are {', or '.join(ways)}{advice}")

    return index


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _starts_blank(task: Task) -> bool:
    """Whether the first observation is always 0, as in a .pomdp file. A log may then leave it out."""
    return not task.models.largest_entries.emission[0, ..., 1:].any()


def _on_moves(reward: Reward) -> Reward:
    """The same value for every policy, with the reward of each hidden state but the last paid by the move from it."""
    state, exact = reward.state, reward.exact
    if state is None or exact.state is None or len(state) == 1:
        return reward
    if reward.transition is None and not np.ptp(state[:-1], axis=1).any():
        return reward
    moves = exact.state[:-1].swapaxes(1, 2)[..., None, None] + (0 if exact.transition is None else exact.transition)
    last = np.concatenate([np.zeros_like(state[:-1]), state[-1:]])
    return replace(reward, state=last if last.any() else None, transition=moves.astype(float))


def _payments(
    amounts: Column, rows: np.ndarray, seen: np.ndarray, played: np.ndarray, reward: Reward, discount: float
) -> np.ndarray:
    """[episode, h]: the entry of `transition_reward` that each move paid. A logged reward also has the step's own."""
    (_, O, A), paid = reward.step.shape, np.zeros(played.shape)
    for h, table in enumerate(np.asarray(reward.transition)):
        moved = np.flatnonzero(played[:, h] != ENDED)
        events = amounts.codes[rows[moved, h]], seen[moved, h], played[moved, h], seen[moved, h + 1] - ENDED
        keys = np.ravel_multi_index(events, (len(amounts.texts), O, A, O + 1))
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        entries = []
        for n in moved[firsts]:
            (o, later), a, row = seen[n, h : h + 2], played[n, h], rows[n, h]
            pay = np.broadcast_to(table, (A, *table.shape[1:3], O))[a]
            options, text = np.unique(pay if later == ENDED else pay[..., later]), amounts.texts[amounts.codes[row]]
            totals, blur = options + reward.step[h, o, a], ROUNDING * (abs(options) + abs(reward.step[h, o, a]))
            fits = (abs(totals - discount**h * np.array([*_readings(text)])[:, None]) <= blur).any(0)
            if fits.sum() != 1:
                listed = ", ".join(f"{total / (discount**h or 1):.12g}" for total in totals[:10])
                doubt = "it must be exactly one of those that the model can pay there"
                raise InputError(f"line {amounts.lines[row]}: reward is {text!r:.60}; {doubt}: {listed}")
            entries.append(options[fits][0])
        paid[moved, h] = np.array(entries)[kinds]
    return paid


def _refuse_impossible(task: Task, episodes: Episodes, lines: np.ndarray) -> None:
    """One impossible episode would make the set empty."""
    wrong = _impossible(task, episodes)
    n = wrong[lines[wrong, 0].argmin()]
    for h in range(task.sizes.horizon):
        seen, played, counts, paid = (None if part is None else part[[n]] for part in episodes)
        played[:, h:], seen[:, h + 1 :] = ENDED, ENDED  # type: ignore[index]
        line = lines[n, h] if lines[n, h] != ENDED else lines[n, h - 1]
        if len(_impossible(task, Episodes(seen, played, counts, paid))):  # type: ignore[arg-type]
            if h == 0 and _starts_blank(task):
                raise InputError(f"line {line}: the model shows nothing before the first action; leave that cell empty")
            what = "this observation" if paid is None else "this observation and the rewards"
            raise InputError(f"line {line}: the episode is impossible: no model of the class gives {what} so far")


def _impossible(task: Task, episodes: Episodes) -> np.ndarray:
    """The episodes that the class's known zeros rule out."""
    models, tree = task.models, EpisodeTree(episodes)
    each = [(x.initial, x.transition, x.emission) for x in models.candidates] if isinstance(models, FiniteClass) else []
    possible = np.zeros(len(episodes.counts), bool)
    for tables in each or [models.largest_entries]:
        initial, transition, emission = (np.sign(table) for table in tables)
        possible |= tree.probabilities(POMDP(initial, transition, emission, task.reward)) > 0
        if possible.all():
            break
    return np.flatnonzero(~possible)
