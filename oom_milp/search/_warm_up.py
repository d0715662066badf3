"""Getting the compiled loops ready: from Numba's cache, or by compiling them in the first run after installing."""

from __future__ import annotations

import subprocess
import threading
import time
from collections.abc import Callable
from functools import cache

from gmpy2 import mpq
from numba.core import event

from oom_milp.program.program import ConvexSet, Kind, Program, Quantity, Shape
from oom_milp.search._halt import POLL_SECONDS, Halt, Halted
from oom_milp.search._jit import ENTRY_POINTS
from oom_milp.search._processes import start_python
from oom_milp.search._relaxation.highs import solve_relaxation
from oom_milp.search._tree.batches import Batches
from oom_milp.search._tree.search import Search
from oom_milp.search._tree.tactics import is_large
from oom_milp.search._tree.tightening import Workspace, apply_multipliers, new_workspace, tighten_box, tighten_operands

_lock = threading.Lock()


def warm_up(halt: Halt | None = None, small: bool = False) -> None:
    """Make the compiled loops ready, or raise Halted. If `small`, those that only large programs need are not loaded.

    Loading them is not charged to the halt's clock, but compiling them is. That happens in another process, which fills
    the cache with all of them. Ctrl-C ends it. A time limit leaves it to finish, or short runs would never find the
    cache filled.
    """
    halt, calls = Halt() if halt is None else halt, _call_common_entry_points if small else call_every_entry_point
    with _lock:
        if _load(halt, calls):
            return
        if all(function.stats.cache_path for function in ENTRY_POINTS):
            _wait_for_compiler(halt)
            if _load(halt, calls):
                return
        _compile_here(halt)


def warm_up_for(search: Search) -> None:
    """The same, for the loops that this search may call."""
    warm_up(search.halt, small=not is_large(search.program, search.graph))


def _example() -> tuple[Search, Workspace]:
    """Maximise x * y in the unit disc."""
    one = mpq(1)
    free = Quantity(Kind.FREE, (), (), -one, one)
    quantities = (free._replace(low=one), free, free, Quantity(Kind.PRODUCT, (1, 2), (), -one, one))
    program = Program(quantities, (ConvexSet(Shape.BALL, (1, 2), one, ()),), 3, 0 * one, one, (), (), (), ("",) * 4)
    search = Search(program, lambda _: one, lambda _: None, Halt())
    return search, new_workspace(program, search.graph, search.halt.flag)


@cache
def _call_common_entry_points() -> None:
    """Take once each kind of step that any search may take."""
    search, space = _example()
    graph, box, halt = search.graph, search.root, search.halt
    # Not through `sweeps`: Python would wait at exit for its threads, however long they compile.
    search.local.solve(search.local.central_point(search.random), 0.0, search.stopped)
    tighten_box(graph, box, space)
    apply_multipliers(graph, box, space, solve_relaxation(graph, box, space.forms, space.lp.rows, halt, 1000).rows)


@cache
def call_every_entry_point() -> None:
    """Those steps, and the ones that prepare the box of a large program."""
    _call_common_entry_points()
    search, space = _example()
    tighten_operands(search.graph, search.root, space, 1000, 1)
    Batches(search.program, search.graph, space).tighten(search.root, 1e-9)


class _NotCached(Exception):
    pass


class _RefuseToCompile(event.Listener):
    def on_start(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"] in ENTRY_POINTS:
            raise _NotCached

    def on_end(self, compilation: event.Event) -> None:
        pass


def _load(halt: Halt, calls: Callable[[], None]) -> bool:
    """False if something would have to be compiled."""
    if _compiling_thread.cache_info().currsize and _compiling_thread().is_alive():
        return False
    try:
        with halt.paused(), event.install_listener("numba:compile", _RefuseToCompile()):
            calls()
    except _NotCached:
        return False
    return True


@cache
def _compiler() -> subprocess.Popen[bytes]:
    code = f"import {__name__} as module; module.call_every_entry_point()"
    return start_python("-c", code, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _wait_for_compiler(halt: Halt) -> None:
    compiler = _compiler()
    while compiler.poll() is None:
        if halt.interrupted:
            compiler.kill()
            compiler.wait()
            _compiler.cache_clear()
            raise Halted
        if not halt.remaining:
            raise Halted
        time.sleep(POLL_SECONDS)


@cache
def _compiling_thread() -> threading.Thread:
    thread = threading.Thread(target=call_every_entry_point, daemon=True)
    thread.start()
    return thread


def _compile_here(halt: Halt) -> None:
    """Where no cache can be written. After a halt the thread goes on, for a later call to use."""
    thread = _compiling_thread()
    while thread.is_alive():
        halt.check()
        thread.join(POLL_SECONDS)
