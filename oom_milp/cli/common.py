"""What the commands share: options, exit statuses, and output. Answers go to stdout, and all else to stderr."""

from __future__ import annotations

import json
import re
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oom_milp.errors import InputError
from oom_milp.markup import printable

if TYPE_CHECKING:
    from oom_milp.planners import Progress

LOG_EVERY_SECONDS = 2.0
ARGUMENT = re.compile(r'`(set|known|horizon|time_limit|check_truth|force|discount)(?:="?(\w+)"?)?`')
MEANINGS = {
    "optimal": "the gap is closed",
    "empty_set": "no model of the class is in the confidence set",
    "time_limit": "stopped with the gap open; raise --time-limit or --gap",
    "node_limit": "stopped with the gap open; raise --node-limit or --gap",
    "interrupted": "stopped by Ctrl-C; this is the best so far",
    "gap_open": "the gap is open; the search can close it no further",
}


def option(meaning: str, metavar: str) -> Any:
    return typer.Option(help=meaning, metavar=metavar)


ProblemArgument = Annotated[Path, typer.Argument(metavar="PROBLEM", help="A problem file, or a round of a stored run.")]
GapOption = Annotated[
    float | None, option("Stop when the bound is this close to the value. [default: 0.001 of the rewards' scale]", "G")
]
TimeLimitOption = Annotated[float | None, option("Stop here; the answer is still valid.", "SECONDS")]
CertificateOption = Annotated[Path | None, option("Write a proof for `oom-milp verify`.", "FILE")]
ThreadsOption = Annotated[int | None, option("The answer is the same for any number. [default: all cores]", "N")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of text.")]
QuietOption = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Let an output replace a file of another kind.")]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A model file (.json or .pomdp), a shipped instance such as tiger, or a family such as "
        "tunable-lock:horizon=4,alpha=0.3.",
    ),
]


class ExitStatus(IntEnum):
    DONE = 0
    CHECK_FAILED = 1
    BAD_INPUT = 2
    GAP_OPEN = 3
    CRASHED = 70  # EX_SOFTWARE of sysexits.h
    INTERRUPTED = 130
    CLOSED_PIPE = 141  # as a shell reports SIGPIPE


def require_not_input(output: Path, inputs: Iterable[Path], what: str) -> None:
    """Not even --force lets a command replace what it reads."""
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is {what}; choose another name for the output")


def require_not_problem(output: Path | None, problem: Path) -> None:
    if output is not None:
        from oom_milp.files.runs import ROUND_FILE, run_files

        require_not_input(output, [problem], "the problem file")
        if ROUND_FILE.fullmatch(problem.name):
            require_not_input(output, run_files(problem.parent), "a file of the problem's run")


def exit_unless_closed(*statuses: str) -> None:
    if not set(statuses) <= {"optimal", "empty_set"}:
        raise typer.Exit(ExitStatus.INTERRUPTED if "interrupted" in statuses else ExitStatus.GAP_OPEN)


def with_flags(message: str) -> str:
    """The library's errors name arguments, such as `check_truth=False`. Here they become the command's flags."""

    def flag(argument: re.Match[str]) -> str:
        name, value = argument[1].replace("_", "-"), argument[2]
        return f"--no-{name}" if value == "False" else f"--{name}" if value in (None, "True") else f"--{name} {value}"

    return ARGUMENT.sub(flag, message)


def plain(text: str) -> str:
    """`text` with control characters spelled out, so that a user's names cannot drive the terminal."""
    return "\n".join(map(printable, text.split("\n")))


def say(text: str) -> None:
    print(plain(text), flush=True)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def print_json(answer: dict[str, Any]) -> None:
    print(json.dumps(answer, allow_nan=False), flush=True)


def number(value: float | None, style: str = ".6g") -> str:
    return "-" if value is None else format(value, style)


def some(indices: Sequence[int], most: int = 10) -> str:
    return ", ".join(map(str, indices[:most])) + (f" and {len(indices) - most} more" if len(indices) > most else "")


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C ends the block as an interrupt, even if a library swallows that or turns it into an error of its own."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGINT)
    if before is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if interrupted:
            raise KeyboardInterrupt


@contextmanager
def status_line(quiet: bool = False) -> Iterator[Callable[[str], None]]:
    """A function that shows the latest news: on one live line of a terminal, or every few seconds in a log."""
    if quiet:
        yield lambda text: None
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        with Live(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as live:
            yield lambda text: live.update(Text(plain(text), no_wrap=True, overflow="ellipsis"))
    else:
        shown = time.monotonic()

        def log(text: str) -> None:
            nonlocal shown
            if time.monotonic() - shown >= LOG_EVERY_SECONDS:
                shown = time.monotonic()
                note(text)

        yield log


def describe_progress(progress: Progress) -> str:
    seconds, nodes, value, bound = progress
    gap = number(None if value is None else bound - value, ".2g")
    return f"{seconds:.1f} s  {nodes:,} nodes  incumbent {number(value)}  bound {number(bound)}  gap {gap}"


@contextmanager
def search_progress(quiet: bool = False) -> Iterator[Callable[[Progress], None]]:
    """A function for `Request.on_progress` that shows incumbent, bound and gap."""
    with status_line(quiet) as show:
        yield lambda progress: show(describe_progress(progress))
