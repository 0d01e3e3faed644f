"""Options that several commands share. A command takes a whole group as one parameter."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tsbatch.errors import InputError
from tsbatch.tables.options import TableOptions

if TYPE_CHECKING:
    from tsbatch.engine.engine import Engine
    from tsbatch.model.model import Model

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
class TableFlags:
    id_col: Annotated[list[str] | None, _flag("The id column. Repeat for several.")] = None
    time_col: Annotated[list[str] | None, _flag("The time column, or each part of it.")] = None
    target_col: Annotated[list[str] | None, _flag("The value column. Repeat for several.")] = None
    freq: Annotated[str | None, _flag("The time step, such as 15min, h, D, B, W or MS.")] = None
    season: Annotated[list[float] | None, _flag("Steps in a season. Give one or two.")] = None
    fill: Annotated[str, _flag("What an absent row means: missing or zero.")] = "missing"
    duplicates: Annotated[str, _flag("Merge repeated times by mean, sum or last.")] = "mean"
    dayfirst: Annotated[
        bool | None, _flag("Whether 01/02 is in February.", "--dayfirst/--no-dayfirst")
    ] = None
    time_format: Annotated[
        str | None, _flag("A pattern such as %d/%m/%y, or number, excel, s, ms, us or ns.")
    ] = None
    decimal: Annotated[str | None, _flag("The decimal mark: . or ,")] = None
    separator: Annotated[str | None, _flag("The column separator: a character, or tab.")] = None
    encoding: Annotated[str | None, _flag("The text encoding, such as cp1250.")] = None
    sheet: Annotated[str | None, _flag("The sheet of a workbook.")] = None
    strict: Annotated[bool, _flag("Make every warning an error.", "--strict")] = False

    def options(self, cutoff: str | None = None) -> TableOptions:
        given = {name: value for name, value in asdict(self).items() if name != "strict"}
        return TableOptions(**given, cutoff=cutoff)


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

    def open(self, model: "Model") -> "Engine":
        from tsbatch.engine.engine import Engine

        return Engine(model, **asdict(self))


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


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclass."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def run(**given: Any) -> None:
        built = {
            name: group(**{field.name: given.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**given, **built)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return run
