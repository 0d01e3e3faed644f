"""What every importer returns, the errors that it raises, and checks that they share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np

from tsbatch.arrays import Float32s, Float64s
from tsbatch.errors import InputError
from tsbatch.model.graph.graph import Graph
from tsbatch.model.imported_spec import check_window
from tsbatch.model.network import Layer, Network

CHECK_SERIES = 2
CHECK_STEPS = 19
_MOST_CHECK_VALUES = 50_000_000


@dataclass(frozen=True)
class ReferenceRun:
    """The original's outputs for some random input, or those of a graph that agreed with it."""

    inputs: Float32s
    """(series, steps, inputs)"""
    outputs: Float64s
    """(series, steps, outputs), or (series, 1, outputs) if it gives only the last step."""
    arrangement: tuple[int, ...] = ()
    """The shape in which the original gives one step's outputs."""


@dataclass(frozen=True)
class Conversion:
    network: Network
    reference: ReferenceRun | None = None
    """None if the original cannot be run."""
    window: int | None = None
    """The length of the windows that it was built for."""
    example_steps: int | None = None
    """A fixed length from the export's example, which need not be a training window."""
    graph: Graph | None = None
    codes: tuple[int, ...] = ()
    is_any_length: bool = False
    """Whether it was seen to be the same at different numbers of steps."""
    agrees_at: Callable[[int], bool] = lambda _: True
    """Whether a graph gives the original's numbers for a series of this length."""
    is_by_step: bool = False
    """Whether a graph's outputs, which all depend on every step, were taken as one for each."""
    is_along_time: bool = True
    """False if no recurrent layer is seen to take several steps in turn."""
    doubt: str = ""
    """A warning, if the network may be meant in another way than it was read."""

    def doubting(self, doubt: str) -> "Conversion":
        return replace(self, doubt=f"{self.doubt} {doubt}".strip())

    @property
    def inputs(self) -> int:
        return self.graph.shape[1] if self.graph else self.network.inputs

    @property
    def outputs(self) -> int:
        return self.graph.width if self.graph else self.network.outputs

    @property
    def only_last_step(self) -> bool:
        """False also if the original cannot be run."""
        reference = self.reference
        return reference is not None and reference.outputs.shape[1] < reference.inputs.shape[1]

    @property
    def head_shape(self) -> tuple[int, ...]:
        """Such as (steps, columns), without the axes of length 1."""
        sizes = self.reference.arrangement if self.reference else ()
        long = tuple(size for size in sizes if size > 1)
        return long if len(long) > 1 else (self.outputs,)


class Unsupported(InputError):
    """The network has a part that tsbatch cannot run."""

    def __init__(self, part: str, reason: str = "") -> None:
        super().__init__(part, reason)

    def __str__(self) -> str:
        part, reason = self.args
        return f"Cannot import {part}: {reason or _NOT_LISTED}."


class Crashed(InputError):
    """The original does not run, perhaps only because the shape of its input was misjudged."""


_NOT_LISTED = "it is not among the layers and operations that docs/importing.md lists"
SEVERAL_OUTPUTS = "a network with several outputs", "make it return only the one to serve"
DIVERGED = "The network's weights hold NaN or infinity: its training diverged."


def require_finite(layers: Iterable[Layer]) -> None:
    arrays = (value for layer in layers for value in vars(layer).values())
    if not all(np.isfinite(array).all() for array in arrays if isinstance(array, np.ndarray)):
        raise InputError(DIVERGED)


def compare(
    outputs: Float32s, expected: Float64s, model: object, scope: Float32s | None = None
) -> None:
    """`scope` holds the outputs that set the tolerance, if there are more than those compared."""
    error, scope = np.abs(outputs - expected).max(), outputs if scope is None else scope
    # The tolerance follows mainly the outputs' range, since a large offset would hide a mistake.
    if not error <= 1e-4 * np.ptp(scope) + 1e-5 * np.abs(scope).max() + 1e-7:
        raise InputError(
            f"The import failed its check: on random input it differs from the original by "
            f"{error:.2g}. The original does something besides what <tsbatch.Model: {model}> "
            "does, such as dropout left switched on."
        )


def random_input(series: int, steps: int, inputs: int, seed: int = 0) -> Float32s:
    """The sizes may be the original's own, which cost nothing to write in a file."""
    check_window(steps, inputs)
    if series * steps * inputs > _MOST_CHECK_VALUES:
        raise InputError(
            f"The network takes batches of {series * steps * inputs:,} values, and at most "
            f"{_MOST_CHECK_VALUES:,} can be checked. Export it with a smaller or a free batch size."
        )
    return np.random.default_rng(seed).standard_normal((series, steps, inputs), np.float32)


def require(*packages: str) -> None:
    if absent := [package for package in packages if find_spec(package) is None]:
        raise InputError(f"This import needs more packages: pip install {' '.join(absent)}")


def require_safe_loader(library: ModuleType, since: str) -> None:
    """In earlier versions a crafted file can get round the library's safe way of loading."""
    name, installed = library.__name__, str(library.__version__)
    have, need = ([*map(int, re.findall(r"\d+", version))] for version in (installed, since))
    if have < need:
        raise InputError(
            f'{name} {installed} cannot load a file safely: pip install "{name}>={since}". '
            f"Or, if you trust the file, load it yourself and call Model.from_{name}."
        )


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")


def first_line(error: Exception) -> str:
    """Another library's error, cut short for a message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")[:300]
