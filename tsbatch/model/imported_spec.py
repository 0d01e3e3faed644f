"""What an imported model's file records besides its weights."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.errors import InputError
from tsbatch.model.graph.graph import Graph
from tsbatch.model.network import Network
from tsbatch.model.spec import Spec

Predicts: TypeAlias = Literal["next", "horizon", "window", "other"]

# Each series keeps a whole window, however short it is.
_LONGEST_WINDOW = 100_000
_MOST_VALUES_IN_A_WINDOW = 10_000_000


@dataclass(frozen=True, kw_only=True)
class InputsSpec(Spec):
    """What any model that was trained elsewhere may say of its inputs."""

    codes: tuple[int, ...] = ()
    """For each input that an embedding reads, its number of categories, and 0 for the others."""
    series: tuple[str, ...] = ()
    """The ids, if each series has its own scaler. That is applied before any other scaling."""
    series_centers: tuple[float, ...] = ()
    series_scales: tuple[float, ...] = ()
    """One for each input, series by series."""

    @property
    def format(self) -> int:
        return 2 if self.series else 1

    # There may be a million series, so a request must not go through them all.
    @cached_property
    def series_places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.series)}

    @cached_property
    def series_scaling(self) -> Float64s:
        """(2, series, inputs): the centers and the scales."""
        return np.reshape([self.series_centers, self.series_scales], (2, len(self.series), -1))

    def check_inputs(self, inputs: int) -> None:
        _check_scaling("scaler", self.series_centers, self.series_scales)
        if min(self.series_scales, default=1) < 0:
            raise InputError("A series' scaler must have a scale above 0.")
        if (
            len(self.codes) not in (0, inputs)
            or len(self.series_scales) != len(self.series) * inputs
        ):
            raise InputError("The model's columns do not fit its network. Import it again.")


@dataclass(frozen=True)
class ImportedSpec(InputsSpec):
    """How a user's own network meets a table. An empty tuple stands for "not given"."""

    kind = "imported"

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    predicts: Predicts = "other"
    targets: tuple[int, ...] = ()
    """The inputs that are predicted. The outputs give all of them for one step after another.
    Under "window" they are for the window's last step, and are followed by its mean error."""
    window: int | None = None
    """The network sees at most this many rows, from a zero state."""
    input_center: tuple[float, ...] = ()
    input_scale: tuple[float, ...] = ()
    """The network reads `(value - center) / scale`."""
    output_center: tuple[float, ...] = ()
    output_scale: tuple[float, ...] = ()
    """The user is given `output * scale + center`."""

    def __post_init__(self) -> None:
        if self.predicts not in get_args(Predicts):
            raise InputError(
                "predicts must be 'next', 'horizon', 'window' or 'other', and not "
                f"{self.predicts!r}."
            )
        if (self.predicts == "other") == bool(self.targets):
            raise InputError("A model has target columns if it predicts them, and only then.")
        if self.window is not None and (type(self.window) is not int or self.window < 1):
            raise InputError(f"window must be a whole number of steps, and not {self.window!r}.")
        check_names("inputs", self.inputs)
        check_names("outputs", self.outputs)
        _check_scaling("scaler", self.input_center, self.input_scale)
        _check_scaling("output_scaler", self.output_center, self.output_scale)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for at, name in enumerate(self.inputs) if at not in self.targets)

    def check(self, network: Network) -> None:
        self._check_widths(network.inputs, network.outputs)

    def check_graph(self, graph: Graph) -> None:
        self._check_widths(graph.shape[1], graph.width)

    def _check_widths(self, inputs: int, outputs: int) -> None:
        check_window(self.window or 1, inputs)
        self.check_inputs(inputs)
        leads, spare = divmod(outputs - (self.predicts == "window"), len(self.targets) or outputs)
        if not (
            {len(self.inputs), len(self.input_center)} <= {0, inputs}
            and {len(self.outputs), len(self.output_center)} <= {0, outputs}
            and not spare
            and (leads == 1 or self.predicts == "horizon")
            and all(type(target) is int and 0 <= target < inputs for target in self.targets)
        ):
            raise InputError("The model's columns do not fit its network. Import it again.")


def check_window(steps: int, inputs: int) -> None:
    if steps > (most := min(_LONGEST_WINDOW, _MOST_VALUES_IN_A_WINDOW // inputs)):
        raise InputError(
            f"A window of {inputs:,} inputs can be at most {most:,} steps, not {steps:,}. Import "
            "the model with the length that it was trained on, or without a window."
        )


def check_names(argument: str, names: tuple[str, ...]) -> None:
    seen = set()
    for name in names:
        if not isinstance(name, str) or not name:
            raise InputError(f"{argument} must be column names as text, and {name!r} is not one.")
        if name in seen:
            raise InputError(f"{argument} names {name!r} twice. Give each column once.")
        seen.add(name)


def _check_scaling(argument: str, center: tuple[float, ...], scale: tuple[float, ...]) -> None:
    if len(center) != len(scale) or not all(map(math.isfinite, center + scale)) or 0 in scale:
        raise InputError(
            f"{argument} needs a finite center and a finite scale other than 0 for every column. "
            "A constant column takes a scale of 1."
        )
