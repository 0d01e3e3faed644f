"""What the user says about a network, checked against it and turned into a spec."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from tsbatch.errors import InputError, Notices
from tsbatch.model.imported_spec import ImportedSpec, Predicts
from tsbatch.model.importers.conversion import Conversion
from tsbatch.model.importers.scalers import Scaling, read_scaler


@dataclass(frozen=True)
class Usage:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    scaler: object
    output_scaler: object
    window: int | None
    """0 says that there is none, whatever the original suggests."""
    predicts: Any

    @staticmethod
    def of(
        inputs: str | Iterable[str] | None,
        outputs: str | Iterable[str] | None,
        scaler: object,
        output_scaler: object,
        window: object,
        predicts: str | None,
    ) -> "Usage":
        if window is not None and (
            isinstance(window, bool) or not isinstance(window, Integral) or int(window) < 0
        ):
            raise InputError(f"window must be a whole number of steps, and not {window!r}.")
        names = _names("inputs", inputs), _names("outputs", outputs)
        steps = None if window is None else int(window)
        return Usage(*names, scaler, output_scaler, steps, predicts)


def spec_for(conversion: Conversion, usage: Usage, notices: Notices) -> ImportedSpec:
    width, outputs = conversion.network.inputs, conversion.network.outputs
    scaling = None if usage.scaler is None else read_scaler(usage.scaler, "scaler")
    inputs = usage.inputs or (scaling.columns if scaling and len(scaling.columns) == width else ())
    _check_count("inputs", inputs, width)
    predicts = usage.predicts
    if predicts is None:
        predicts = _assumed(usage, inputs, width, outputs, notices)
    names = usage.outputs
    columns = _predicted_columns(predicts, conversion, inputs, names)
    targets = _targets(columns, inputs, names, width) if columns else ()
    leads = outputs // (columns or outputs)
    if len(names) == columns and leads > 1:
        names = tuple(f"{name}+{lead}" for lead in range(1, leads + 1) for name in names)
    _check_count("outputs", names, outputs)

    center, scale = scaling.pick(inputs, width, "scaler") if scaling else ((), ())
    predicted = targets * leads
    if usage.output_scaler is not None:
        unscaling = read_scaler(usage.output_scaler, "output_scaler")
        if len(unscaling.center) == columns and not unscaling.columns:
            unscaling = Scaling(np.tile(unscaling.center, leads), np.tile(unscaling.scale, leads))
        keys = [inputs[at] for at in predicted] if inputs and predicted else names
        keys = keys if set(keys) & set(unscaling.columns) else ()
        output_center, output_scale = unscaling.pick(keys, outputs, "output_scaler")
    else:
        output_center = tuple(center[at] for at in predicted if center)
        output_scale = tuple(scale[at] for at in predicted if scale)
    window = _window(conversion, usage.window, predicts, notices)
    return ImportedSpec(
        inputs, names, predicts, targets, window, center, scale, output_center, output_scale
    )


def _names(argument: str, names: str | Iterable[str] | None) -> tuple[str, ...]:
    if names is None or isinstance(names, str):
        return () if names is None else (names,)
    if isinstance(names, set | frozenset) or not isinstance(names, Iterable):
        raise InputError(f"{argument} must be a list of column names, in the network's order.")
    return tuple(names)


def _check_count(argument: str, names: tuple[str, ...], width: int) -> None:
    if names and len(names) != width:
        raise InputError(
            f"The network has {width} {argument}, and {argument} names {len(names)}: "
            f"{', '.join(map(str, names))}."
        )


def _assumed(
    usage: Usage, inputs: tuple[str, ...], width: int, outputs: int, notices: Notices
) -> Predicts:
    names = usage.outputs
    if len(names) == outputs and set(names) <= set(inputs):
        return "next"
    if not width == outputs == 1:
        return "other"
    if names and usage.scaler is not None and usage.output_scaler is None:
        notices.warn(
            f"The output {names[0]!r} is taken for the input's next value, and so is unscaled by "
            "scaler. Set predicts to 'next' if it is that, and otherwise to 'other'."
        )
    return "next"


def _predicted_columns(
    predicts: str, conversion: Conversion, inputs: tuple[str, ...], names: tuple[str, ...]
) -> int:
    """How many of the inputs the outputs predict."""
    width, outputs = conversion.network.inputs, conversion.network.outputs
    head = conversion.head_shape
    if predicts == "next":
        if outputs > width:
            raise InputError(
                f"The network has {outputs} outputs for {width} inputs, so they cannot be next "
                "values. If they are several steps ahead, set predicts to 'horizon'."
            )
        return outputs
    if predicts != "horizon":
        return 0
    if len(head) == 1:
        if len(names) > 1 and set(names) <= set(inputs):
            raise InputError(
                f"The network's {outputs} outputs do not show which are steps and which are "
                "columns. Make it return the shape (batch, steps, columns)."
            )
        return 1
    if len(head) > 2 or head[1] > width or len(names) not in (0, head[1], outputs):
        raise InputError(
            f"The network's outputs have the shape {head}, which 'horizon' reads as (steps, "
            f"columns), with each column one of the {width} inputs. Name every predicted column "
            "in outputs. If the axes mean something else, make the network return that shape, "
            "or set predicts to 'other'."
        )
    return head[1]


def _targets(
    wanted: int, inputs: tuple[str, ...], names: tuple[str, ...], width: int
) -> tuple[int, ...]:
    """Which inputs the outputs predict."""
    if len(names) == wanted and set(names) <= set(inputs):
        return tuple(inputs.index(name) for name in names)
    in_place = all(inputs.index(name) == at for at, name in enumerate(names) if name in inputs)
    if wanted == width and in_place:
        return tuple(range(width))
    raise InputError(
        f"The network predicts {wanted} of its {width} inputs. Say which: name all the columns in "
        "inputs, and the predicted ones in outputs."
    )


def _window(
    conversion: Conversion, asked: int | None, predicts: str, notices: Notices
) -> int | None:
    if asked is not None:
        if asked and conversion.window not in (None, asked):
            notices.warn(
                f"The network was built for {conversion.window} steps, and window is {asked}."
            )
        return asked or None
    if steps := conversion.example_steps:
        notices.warn(
            f"The network was exported for {steps} steps, and will be run on whole series. "
            f"If it was trained on windows, set window to {steps}; otherwise set it to 0."
        )
    elif conversion.window:
        notices.inform(
            f"It takes {conversion.window} steps, so it will be run on windows of as many."
        )
    elif predicts != "other" and conversion.only_last_step:
        notices.warn(
            "The network gives only its last step, as those trained on windows do, and will be run "
            "on whole series. If it was trained on windows, set window to their length; otherwise "
            "set it to 0."
        )
    return conversion.window
