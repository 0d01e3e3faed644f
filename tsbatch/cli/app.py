"""The `tsbatch` command. Commands import the heavy libraries when they run, so help is instant."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import tsbatch
from tsbatch.cli.backtest import backtest
from tsbatch.cli.compare import compare
from tsbatch.cli.compile import compile_all
from tsbatch.cli.flags import with_flag_groups
from tsbatch.cli.forecast import forecast
from tsbatch.cli.import_model import import_model
from tsbatch.cli.run import run
from tsbatch.cli.score import score
from tsbatch.cli.serve import serve
from tsbatch.cli.signals import cleaning_up_on_signals
from tsbatch.cli.terminal import say
from tsbatch.cli.train import train
from tsbatch.cli.watch import watch
from tsbatch.errors import InputError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "forecast": forecast,
    "score": score,
    "backtest": backtest,
    "train": train,
    "import": import_model,
    "run": run,
    "compare": compare,
    "compile": compile_all,
}
for name, command in _COMMANDS.items():
    app.command(name)(with_flag_groups(cleaning_up_on_signals()(command)))
app.command("serve")(with_flag_groups(serve))  # it answers its accepted requests before it stops
app.command("watch")(watch)  # a signal is its ordinary end


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tsbatch {tsbatch.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Forecast and score many time series with LSTM and GRU models."""


def main() -> None:
    """Exit with 0 when done, 2 for bad input or usage, and 1 for anything else."""
    # Python's last search for garbage would visit every object of pandas and Numba.
    atexit.register(gc.freeze)
    try:
        app(prog_name="tsbatch")
    except InputError as error:
        say(f"error: {error}", "red")
        sys.exit(2)
    except (OSError, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}", "red")
        sys.exit(1)
    except SystemExit as end:
        if end.code == 130:  # Typer's status for Ctrl-C
            say("Interrupted.")
            sys.exit(1)
        raise
