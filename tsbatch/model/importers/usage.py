"""What the user says about a network, checked against it and turned into a spec."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from tsbatch.errors import InputError, Notices
from tsbatch.model.imported_spec import ImportedSpec, Predicts
from tsbatch.model.importers.conversion import Conversion
from tsbatch.model.importers.scalers import Scaling, is_by_series, read_scaler, scaled_by_series

_ERROR = "reconstruction_error"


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
        names = as_names("inputs", inputs), as_names("outputs", outputs)
        steps = None if window is None else int(window)
        return Usage(*names, scaler, output_scaler, steps, predicts)

    def is_one_step(self, shape: tuple[int, ...], width: int) -> bool:
        """Whether outputs of this shape are one value for each predicted column."""
        is_own = set(self.outputs) <= set(self.inputs)
        return shape in ((), (1,)) or (is_own and shape == (len(self.outputs) or width,))


def spec_for(conversion: Conversion, usage: Usage, notices: Notices) -> ImportedSpec:
    scalers: Any = usage.scaler
    if not is_by_series(scalers):
        return _spec(conversion, usage, notices)
    spec = _spec(conversion, usage, notices)
    if len(spec.inputs) > 1 and set(scalers) <= set(spec.inputs):
        raise InputError(
            "A mapping gives each series its own scaler, and these keys are columns. Give one "
            "scaler for all the columns, or the pair (means, stds)."
        )
    if spec.targets and usage.output_scaler is not None:
        raise InputError("Each series' own scaler unscales its forecast. Leave output_scaler out.")

    def numbers(scaler: object) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return _input_scaling(read_scaler(scaler, "scaler"), spec.inputs, conversion)

    return scaled_by_series(spec, scalers, numbers, conversion.inputs)


def _spec(conversion: Conversion, usage: Usage, notices: Notices) -> ImportedSpec:
    width, outputs = conversion.inputs, conversion.outputs
    scaler: Any = usage.scaler
    if by_series := is_by_series(scaler):
        name, first = next(iter(scaler.items()))
        scaling: Scaling | None = read_scaler(first, f"For series {name!r}, scaler")
    else:
        scaling = None if scaler is None else read_scaler(scaler, "scaler")
    inputs = usage.inputs or (scaling.columns if scaling and len(scaling.columns) == width else ())
    _check_count("inputs", inputs, width)
    if scaling and len(scaling.columns) == 1 and width - np.count_nonzero(conversion.codes) > 1:
        notices.warn(
            f"scaler was fitted on {scaling.columns[0]!r} alone, and will scale every input alike. "
            "To leave the others as they are, give each a mean of 0 and a std of 1."
        )
    predicts = usage.predicts
    if predicts is None:
        predicts = _assumed(usage, inputs, width, outputs, notices)
    names, is_autoencoder = usage.outputs, predicts == "window"
    outputs -= is_autoencoder  # its error comes last, and is not unscaled
    columns = _predicted_columns(predicts, conversion, inputs, names)
    targets = predicted_inputs(columns, inputs, names, width) if columns else ()
    leads = outputs // (columns or outputs)
    if len(names) == columns and leads > 1:
        names = tuple(f"{name}+{lead}" for lead in range(1, leads + 1) for name in names)
    _check_count("outputs", names, outputs)

    center, scale = (
        _input_scaling(scaling, inputs, conversion) if scaling and not by_series else ((), ())
    )
    predicted = targets * leads
    given = usage.output_scaler
    unscaling = None if given is None else read_scaler(given, "output_scaler")
    # The inputs' own scaler is in their order, even if there are as many outputs.
    if unscaling and not (predicted and scaling and scaling.is_same(unscaling)):
        if len(unscaling.center) == columns and not unscaling.columns:
            unscaling = Scaling(np.tile(unscaling.center, leads), np.tile(unscaling.scale, leads))
        keys = [inputs[at] for at in predicted] if inputs and predicted else names
        keys = keys if set(keys) & set(unscaling.columns) else ()
        output_center, output_scale = unscaling.pick(keys, outputs, "output_scaler")
    else:
        output_center = tuple(center[at] for at in predicted if center)
        output_scale = tuple(scale[at] for at in predicted if scale)
    window = _window(conversion, usage.window, predicts, notices)
    if window and conversion.is_by_step and not names:
        notices.warn(
            f"An axis of the output is as long as the window, so it is taken for the steps, and "
            f"only its last entry is given. Name {outputs} in outputs if that is right, or else "
            f"all {outputs * window}."
        )
    if is_autoencoder:
        numbered = [f"output_{n}" for n in range(1, outputs + 1)] if outputs > 1 else ["output"]
        names = *(names or [inputs[at] for at in targets if inputs] or numbered), _ERROR
        if output_center:
            output_center, output_scale = (*output_center, 0.0), (*output_scale, 1.0)
    scalings = center, scale, output_center, output_scale
    return ImportedSpec(inputs, names, predicts, targets, window, *scalings, codes=conversion.codes)


def _input_scaling(
    scaling: Scaling, inputs: tuple[str, ...], conversion: Conversion
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The codes of categories are never scaled, so a scaler may have them or not."""
    numeric = np.flatnonzero(np.array(conversion.codes or [0] * conversion.inputs) == 0)
    names = [inputs[at] for at in numeric if inputs]
    if len(scaling.center) == conversion.inputs and not (names and scaling.columns):
        scaling = Scaling(scaling.center[numeric], scaling.scale[numeric])
    center, scale = np.zeros(conversion.inputs), np.ones(conversion.inputs)
    center[numeric], scale[numeric] = scaling.pick(names, len(numeric), "scaler")
    return tuple(center.tolist()), tuple(scale.tolist())


def as_names(argument: str, names: str | Iterable[str] | None) -> tuple[str, ...]:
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
    width, outputs = conversion.inputs, conversion.outputs
    head = conversion.head_shape
    if predicts == "next":
        if outputs > width:
            raise InputError(
                f"The network has {outputs} outputs for {width} inputs, so they cannot be next "
                "values. If they are several steps ahead, set predicts to 'horizon'."
            )
        return outputs
    if predicts == "window":
        return outputs - 1
    if predicts != "horizon":
        return 0
    if len(head) == 1:
        if len(names) == outputs and set(names) <= set(inputs):
            return outputs  # a horizon of one step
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


def predicted_inputs(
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
        "inputs, and the predicted ones in outputs. If its inputs are one column's past values, "
        "put a reshape in front of it, so that it takes them as steps."
    )


def _window(
    conversion: Conversion, asked: int | None, predicts: str, notices: Notices
) -> int | None:
    if conversion.graph:
        return _window_of_a_graph(conversion, conversion.graph.shape[0], asked, predicts, notices)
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


def _window_of_a_graph(
    conversion: Conversion, steps: int, asked: int | None, predicts: str, notices: Notices
) -> int | None:
    """A graph keeps no state. It reads windows of one length, or each series whole."""
    if not conversion.is_any_length:
        if asked not in (None, steps):
            raise InputError(f"The network takes {steps} steps, so window cannot be {asked}.")
        notices.inform(f"It takes {steps} steps, so it will be run on windows of as many.")
        return steps
    if predicts != "other":
        raise InputError(
            "This network is more than a chain of layers, so it predicts from windows. Give their "
            "length as window. To run it on whole series instead, set predicts to 'other'."
        )
    if asked is None:
        notices.warn(
            "The network will read each series whole. If it was trained on windows, set window to "
            "their length; otherwise set it to 0."
        )
    return None
