"""What an imported model's file records besides its weights."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from tsbatch.errors import InputError
from tsbatch.model.network import Network
from tsbatch.model.spec import Spec

Predicts: TypeAlias = Literal["next", "horizon", "other"]

# Each series keeps a whole window, however short it is.
_LONGEST_WINDOW = 100_000
_MOST_VALUES_IN_A_WINDOW = 10_000_000


@dataclass(frozen=True)
class ImportedSpec(Spec):
    """How a user's own network meets a table. An empty tuple stands for "not given"."""

    kind = "imported"

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    predicts: Predicts = "other"
    targets: tuple[int, ...] = ()
    """The inputs that are predicted. The outputs give all of them for one step after another."""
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
                f"predicts must be 'next', 'horizon' or 'other', and not {self.predicts!r}."
            )
        if (self.predicts == "other") == bool(self.targets):
            raise InputError("A model has target columns if it predicts them, and only then.")
        if self.window is not None and (type(self.window) is not int or self.window < 1):
            raise InputError(f"window must be a whole number of steps, and not {self.window!r}.")
        _check_names("inputs", self.inputs)
        _check_names("outputs", self.outputs)
        _check_scaling("scaler", self.input_center, self.input_scale)
        _check_scaling("output_scaler", self.output_center, self.output_scale)

    def check(self, network: Network) -> None:
        check_window(self.window or 1, network.inputs)
        inputs, outputs = network.inputs, network.outputs
        leads, spare = divmod(outputs, len(self.targets) or outputs)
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


def _check_names(argument: str, names: tuple[str, ...]) -> None:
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
