"""What every importer returns, the errors that it raises, and checks that they share."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np

from tsbatch.arrays import Float32s, Float64s
from tsbatch.errors import InputError
from tsbatch.model.imported_spec import check_window
from tsbatch.model.network import Network

CHECK_SERIES = 2
CHECK_STEPS = 19
_MOST_CHECK_VALUES = 50_000_000


@dataclass(frozen=True)
class ReferenceRun:
    """The original network's outputs for some random input."""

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
        return long if len(long) > 1 else (self.network.outputs,)


class Unsupported(InputError):
    """The network has a part that tsbatch cannot run."""

    def __init__(self, part: str, reason: str = "") -> None:
        super().__init__(part, reason)

    def __str__(self) -> str:
        part, reason = self.args
        return f"Cannot import {part}: {reason or _CHAINS_ONLY}."


_CHAINS_ONLY = (
    "tsbatch runs a chain of LSTM, GRU and linear layers and their activations, and nothing else"
)
BIDIRECTIONAL = "it needs a series' later steps first, and tsbatch runs forwards, a step at a time"
ATTENTION = "attention looks back at every earlier step, and tsbatch keeps only the latest state"
PLAIN_RNN = "tsbatch has LSTM and GRU cells only"


def random_input(series: int, steps: int, inputs: int) -> Float32s:
    """The sizes may be the original's own, which cost nothing to write in a file."""
    check_window(steps, inputs)
    if series * steps * inputs > _MOST_CHECK_VALUES:
        raise InputError(
            f"The network takes batches of {series * steps * inputs:,} values, and at most "
            f"{_MOST_CHECK_VALUES:,} can be checked. Export it with a smaller or a free batch size."
        )
    return np.random.default_rng(0).standard_normal((series, steps, inputs), np.float32)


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
