"""Options that several commands share. A command takes a whole group as one parameter."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from tsbatch.errors import InputError
from tsbatch.tables.options import Scope, TableOptions, options_for

INPUTS = typer.Argument(
    help="CSV, TSV, Parquet, JSON Lines or xlsx files, a folder, or - for standard input.",
    readable=False,
    show_default=False,
)
Inputs = Annotated[list[Path], INPUTS]
Horizon = Annotated[int, typer.Option(help="Steps to forecast.", show_default=False)]
ModelPath = Annotated[
    Path | None, typer.Option("--model", help="A model file.", show_default="the bundled model")
]
State = Annotated[
    Path | None, typer.Option(help="A state file: continue each series from where it was left.")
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


def refuse_state_on_dask(state: Path | None, dask: str | None) -> None:
    if state and dask is not None:
        raise InputError("Streams cannot run on a cluster. Give --state or --dask, not both.")


def _flag(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help)


@dataclass(frozen=True)
class DeviceFlags:
    slots: Annotated[int | None, _flag("Series that advance together.")] = None
    max_wait: Annotated[float, _flag("Seconds that a dynamic batch waits to fill.")] = 0.005
    device: Annotated[str, _flag("auto, cpu, cuda, or another torch device.")] = "auto"
    backend: Annotated[str, _flag("auto, numba, torch or triton.")] = "auto"
    threads: Annotated[int | None, _flag("CPU threads; every usable core by default.")] = None


@dataclass(frozen=True)
class EngineFlags(DeviceFlags):
    mode: Annotated[str, _flag("continuous, dynamic or static.")] = "continuous"


@dataclass(frozen=True)
class OutputFlags:
    output: Annotated[
        Path | None,
        _flag("A .csv, .tsv, .parquet or .jsonl file; else standard output.", "--output", "-o"),
    ] = None
    escape_formulas: Annotated[
        bool, _flag("Put ' before an id that a spreadsheet would run as a formula.")
    ] = True
    quiet: Annotated[bool, _flag("Show only warnings and errors.", "--quiet", "-q")] = False


def _flags_of(group: Any) -> list[inspect.Parameter]:
    if group is not TableOptions:
        return list(inspect.signature(group).parameters.values())
    flags = []
    for name, option in options_for(Scope.FILE).items():
        # A switch that is off by default needs no --no- form.
        names = [f"--{name.replace('_', '-')}"] if option.default is False else []
        kind = Annotated[option.type | None, _flag(option.help, *names)]  # type: ignore[name-defined]
        flags.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=kind
            )
        )
    return flags


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclass."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, tuple[Any, list[inspect.Parameter]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation, (flags := _flags_of(parameter.annotation))
            parameters += flags
        else:
            parameters.append(parameter)

    @wraps(command)
    def run(**given: Any) -> None:
        built = {
            name: group(**{flag.name: given.pop(flag.name) for flag in flags})
            for name, (group, flags) in groups.items()
        }
        command(**given, **built)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return run
