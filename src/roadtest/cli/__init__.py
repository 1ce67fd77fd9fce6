"""The command line. Commands import what they need late, so that `--help` is instant."""

import gc
import signal
import sys
from typing import Annotated

import typer

from roadtest.base.errors import InputError
from roadtest.base.stopping import stop_on
from roadtest.base.version import __version__
from roadtest.cli import (
    audit,
    compare,
    convert,
    demo,
    derive,
    drive,
    forecast,
    fuse,
    info,
    interactions,
    label,
    predict,
    score,
    selftest,
    split,
    train,
    view,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(audit.audit)
app.command()(compare.compare)
app.command()(convert.convert)
app.command()(demo.demo)
app.command()(drive.drive)
app.command()(train.generate)
app.command()(forecast.forecast)
app.command()(fuse.fuse)
app.command()(info.info)
app.command()(interactions.interactions)
app.command()(label.label)
app.command()(predict.predict)
app.add_typer(derive.app, name="derive")
app.command()(view.view)
app.add_typer(score.app, name="score")
app.command()(selftest.selftest)
app.command()(split.split)
app.add_typer(train.app, name="train")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"roadtest {__version__}")
        raise typer.Exit


@app.callback()
def _roadtest(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Score a self-driving stack with the official tools' numbers, and learn why."""


def main() -> None:
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # As it is for a script's background job.
        stop_on(signal.SIGINT)
    try:
        app(prog_name="roadtest")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # Spares the collection at exit, which takes 0.2 s once numba is loaded.
