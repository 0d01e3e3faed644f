"""Options that several commands share. A command takes a whole group as one parameter."""

import csv
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from tsbatch.errors import InputError
from tsbatch.streams.policy import Policy
from tsbatch.streams.stores.address import Address, as_address
from tsbatch.tables.options import Scope, TableOptions, options_for

INPUTS = typer.Argument(
    help="CSV, TSV, Parquet, JSON Lines or xlsx files, a folder, or - for standard input.",
    readable=False,
    show_default=False,
)
Inputs = Annotated[list[Path], INPUTS]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show only warnings and errors.")]
Horizon = Annotated[int, typer.Option(help="Steps to forecast.", show_default=False)]
ModelPath = Annotated[
    Path | None,
    typer.Option("--model", help="A model file, or bundled-1.", show_default="the bundled model"),
]
Dask = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Compute on the workers of this Dask scheduler."),
]
Plot = Annotated[Path | None, typer.Option(help="Also draw a picture: .png, .svg or .pdf.")]
ForecastLevels = Annotated[
    list[float] | None,
    typer.Option(help="An interval, in percent. Repeat for several.", show_default="80 and 95"),
]


Mean = Annotated[bool, typer.Option("--mean", help="Also give the mean.")]
Quantiles = Annotated[
    list[str] | None, typer.Option(metavar="0.5,0.95", help="Also give these quantiles.")
]
Total = Annotated[bool, typer.Option("--total", help="Forecast the sum over the horizon.")]
Cutoff = Annotated[str | None, typer.Option(help="Take all series to end at this time.")]


def listed(items: list[str] | None) -> list[str] | None:
    """The items of a flag that may be repeated, or hold several between commas."""
    return items and [part.strip() for item in items for part in item.split(",")]


def as_numbers(name: str, items: list[str] | None) -> list[float] | None:
    try:
        return [float(item) for item in listed(items) or ()] or None
    except ValueError:
        raise InputError(f"--{name} takes numbers, such as 0.5,0.95; got {items}.") from None


def refuse_state_on_dask(streams: "StateFlags", dask: str | None) -> None:
    if streams.state and dask is not None:
        raise InputError("Streams cannot run on a cluster. Give --state or --dask, not both.")


def _flag(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help)


@dataclass(frozen=True)
class DeviceFlags:
    slots: Annotated[int | None, "Series that advance together."] = None
    max_wait: Annotated[float, "Seconds that a dynamic batch waits to fill."] = 0.005
    device: Annotated[str, "auto, cpu, cuda, or another torch device."] = "auto"
    backend: Annotated[str, "auto, numba, torch or triton."] = "auto"
    threads: Annotated[int | None, "CPU threads; every usable core by default."] = None
    precision: Annotated[str, "float32, or the faster and less exact int16 or int8."] = "float32"


@dataclass(frozen=True)
class EngineFlags(DeviceFlags):
    mode: Annotated[str, "continuous, dynamic or static."] = "continuous"


@dataclass(frozen=True)
class StateFlags:
    state: Annotated[
        str | None, "A state file or a postgresql:// address, from which each series continues."
    ] = None
    lateness: Annotated[int, "Steps by which a stream's point or correction may be late."] = 0
    stream_ttl: Annotated[str | None, "Forget a stream that is idle for so long, such as 30d."] = (
        None
    )

    @property
    def address(self) -> Address:
        return as_address(self.state)

    @property
    def policy(self) -> Policy:
        return Policy.of(self.lateness, self.stream_ttl)


@dataclass(frozen=True)
class PlotFlags:
    plot: Plot = None
    ids: Annotated[list[str] | None, 'The series to draw, as in a,b,"c,d".'] = None

    def __post_init__(self) -> None:
        if self.ids and not self.plot:
            raise InputError("--ids chooses the series of a picture. Add --plot FILE.")

    @property
    def chosen(self) -> list[str] | None:
        rows = csv.reader("\n".join(self.ids or ()).splitlines(), skipinitialspace=True)
        return [name.strip() for row in rows for name in row] or None

    def refuse_paths(self, draws_paths: bool) -> None:
        if self.plot and draws_paths:
            raise InputError(
                "--plot draws each step's intervals, so it goes without --total and --samples."
            )


@dataclass(frozen=True)
class OutputFlags:
    output: Annotated[
        Path | None,
        _flag("A .csv, .tsv, .parquet or .jsonl file; else standard output.", "--output", "-o"),
    ] = None
    escape_formulas: Annotated[
        bool, "Put ' before an id that a spreadsheet would run as a formula."
    ] = True
    quiet: Quiet = False


def _flags_of(group: Any) -> Iterator[inspect.Parameter]:
    """A field is annotated with its Typer option or just its help, unless it is a table option."""
    declared = options_for(Scope.FILE) if group is TableOptions else None
    for name, parameter in inspect.signature(group).parameters.items():
        if declared is None:
            kind, flag = get_args(parameter.annotation)
        elif name in declared:
            kind, flag = declared[name].type | None, declared[name].help
        else:
            continue
        if isinstance(flag, str):  # a switch that is off by default needs no --no- form
            switch = "--" + name.replace("_", "-")
            flag = _flag(flag, switch) if parameter.default is False else _flag(flag)
        yield parameter.replace(annotation=Annotated[kind, flag])


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclass."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, tuple[Any, list[inspect.Parameter]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation, (flags := list(_flags_of(parameter.annotation)))
            parameters += flags
        else:
            parameters.append(parameter)

    @wraps(command)
    def run(**given: Any) -> None:
        if "covariates" in given:
            given["covariates"] = listed(given["covariates"])
        built = {
            name: group(**{flag.name: given.pop(flag.name) for flag in flags})
            for name, (group, flags) in groups.items()
        }
        command(**given, **built)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return run
