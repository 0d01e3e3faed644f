"""`tsbatch import`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from tsbatch.cli.terminal import say
from tsbatch.errors import InputError, Notices

_SCALER = 'JSON or a JSON file: {"mean": [..], "std": [..]} or {"min": [..], "max": [..]}.'


def import_model(
    *,
    source: Annotated[
        Path,
        typer.Argument(
            help="PyTorch weights; an .onnx, .keras or .h5 file; a darts .pt.ckpt file; or the "
            "folder of a neuralforecast or GluonTS model.",
            show_default=False,
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The model file to write.", show_default=False)
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Option(help="The columns it reads, in order. Repeat, or join with commas."),
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option(help="Names for its outputs, or the inputs it predicts.")
    ] = None,
    scaler: Annotated[str | None, typer.Option(help=f"How inputs were scaled. {_SCALER}")] = None,
    output_scaler: Annotated[str | None, typer.Option(help="How targets were scaled.")] = None,
    window: Annotated[
        int | None, typer.Option(help="The length of its training windows; 0 for none.")
    ] = None,
    predicts: Annotated[
        str | None,
        typer.Option(help="next, horizon (several steps), window (an autoencoder) or other."),
    ] = None,
    layers: Annotated[
        list[str] | None,
        typer.Option(help="A state_dict's layers and activations in order: lstm,fc1,relu,fc2."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Which model in a neuralforecast folder.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Make every warning an error.")] = False,
) -> None:
    """Turn a recurrent network that was trained elsewhere into a model file."""
    from tsbatch.library.model import Model
    from tsbatch.model.importers.entry import import_file
    from tsbatch.model.importers.usage import Usage
    from tsbatch.tables.write.writer import refuse_to_overwrite

    scalers = {"--scaler": scaler, "--output-scaler": output_scaler}
    refuse_to_overwrite(output, [source, *filter(None, scalers.values())])
    scaling, output_scaling = (_numbers(*option) for option in scalers.items())
    usage = Usage.of(_listed(inputs), _listed(outputs), scaling, output_scaling, window, predicts)
    notices = Notices(lambda message: say(f"warning: {message}", "yellow"), say, strict)
    model = Model(*import_file(source, _listed(layers), usage, notices, name))
    model.save(output)
    say(f"Wrote {output}: {model!r}")


def _listed(values: list[str] | None) -> list[str]:
    """A repeated option is taken as it stands, so that a name may hold a comma."""
    if values and len(values) == 1:
        return [value.strip() for value in values[0].split(",")]
    return values or []


def _numbers(option: str, given: str | None) -> object:
    if given is None:
        return None
    try:
        inline = given.lstrip().startswith(("{", "["))
        return json.loads(given if inline else Path(given).read_bytes())
    except (OSError, RecursionError, ValueError) as error:
        raise InputError(
            f"Cannot read {option} ({error}). It takes {_SCALER} A pickled scaler is never "
            "loaded, since that could run code."
        ) from error
