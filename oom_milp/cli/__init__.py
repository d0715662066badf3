"""The `oom-milp` command. Each module of `commands` gives one subcommand, as a function named `command`."""

from __future__ import annotations

import importlib
import os
import pkgutil
import sys

import typer

from oom_milp.cli import commands
from oom_milp.cli.common import ExitStatus, note
from oom_milp.errors import InputError

HELP = """Exact optimistic planning for small POMDPs, and the OOM-UCB loop round it.

Example: oom-milp learn two-state

Exit status: 0 done; 1 a proof or an audit failed; 2 bad input; 3 stopped with the gap open; 130 interrupted.
"""


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("oom-milp"))
        raise typer.Exit


def build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback(help=HELP)
    def _options(
        version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version and exit."),
    ) -> None:
        pass

    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small: threads only cost time
    try:
        build_app()(arguments, prog_name="oom-milp")
    except (InputError, OSError) as error:
        named = isinstance(error, OSError) and error.filename is not None
        note(f"error: {error.filename}: {error.strerror}" if named else f"error: {error}")  # type: ignore[union-attr]
        sys.exit(ExitStatus.BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(ExitStatus.INTERRUPTED)
