"""The public `Engine`."""

import os
from collections.abc import Iterable
from concurrent.futures import Future
from itertools import pairwise
from pathlib import Path
from typing import Literal, NoReturn, Self, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

from tsbatch.arrays import Float32s, offsets_of
from tsbatch.engine.core import EngineCore
from tsbatch.engine.inputs import as_inputs, as_rows
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.scheduler import Stats
from tsbatch.errors import InputError
from tsbatch.model.model import Model, named_model, require_one_network

ModelOrPath: TypeAlias = Model | str | os.PathLike[str]


class Engine:
    """Runs a model over many series at once, one timestep of every active series per tick.

    Args:
        model: A model or its file; the bundled one by default.
        mode: When a series starts. `continuous`: as soon as a slot is free. `static`: when there
            are enough for every slot. `dynamic`: then, or after `max_wait` seconds.
        slots: How many series advance together. The backend chooses by default.
        device: `auto`, `cpu`, or a torch device such as `cuda:1`.
        backend: `auto`, `numba`, `torch` or `triton`.
        threads: CPU threads to compute on; all usable cores by default.
        precision: `float32`; or `int16` or `int8`, which are faster and less exact.
    """

    def __init__(
        self,
        model: ModelOrPath | None = None,
        mode: str = "continuous",
        slots: int | None = None,
        max_wait: float = 0.005,
        device: str = "auto",
        backend: str = "auto",
        threads: int | None = None,
        precision: str = "float32",
    ) -> None:
        model = given_or_bundled(model)
        self._core = EngineCore(model, mode, slots, max_wait, device, backend, threads, precision)

    @property
    def device(self) -> str:
        return self._core.backend.device

    @property
    def backend(self) -> str:
        return self._core.backend.name

    @property
    def precision(self) -> str:
        """What runs. It is `float32` where the precision asked for would be no faster."""
        return self._core.backend.precision

    @property
    def stats(self) -> Stats:
        """`ticks`, `steps` and `occupancy` so far, and the number of `slots`."""
        return self._core.stats

    @overload
    def run(self, arrays: Iterable[ArrayLike], last: Literal[False] = False) -> list[Float32s]: ...
    @overload
    def run(self, arrays: Iterable[ArrayLike], last: Literal[True]) -> Float32s: ...
    def run(self, arrays: Iterable[ArrayLike], last: bool = False) -> list[Float32s] | Float32s:
        """Run the bare network over each (steps, inputs) array, from a zero state.

        Returns a (steps, outputs) array for each, or with `last` one array of their last rows.
        """
        if not isinstance(arrays, Iterable):
            raise InputError(f"run takes a list of arrays, not {type(arrays).__name__}.")
        inputs, starts, lengths = as_inputs(list(arrays), self._inputs)
        if last:
            if not lengths.all():
                raise InputError(f"Series {lengths.argmin()} is empty, so it has no last step.")
            return self._core.run(Jobs(inputs, starts, lengths, keep=np.ones_like(lengths)))
        outputs = self._core.run(Jobs(inputs, starts[lengths > 0], lengths[lengths > 0]))
        return [outputs[start:end] for start, end in pairwise(offsets_of(lengths).tolist())]

    def submit(self, array: ArrayLike) -> Future[Float32s]:
        """Queue one series, from any thread. Cancelling the future frees its slot.

        Callbacks run on the engine's thread, so they should be quick and must not wait for it.
        """
        rows = as_rows(array, self._inputs, "The series")
        lengths = np.array([len(rows)] if len(rows) else [], np.int64)
        return self._core.submit(Jobs(rows, np.zeros_like(lengths), lengths))

    def flush(self) -> None:
        """Start a batch that is still filling."""
        self._core.flush()

    def close(self) -> None:
        """Finish the work that was accepted, then end the engine's threads."""
        self._core.close()

    @property
    def _inputs(self) -> int:
        require_one_network(self._core.model)
        return self._core.widths.inputs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._core.__exit__(kind, error, traceback)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "An Engine cannot be pickled. Send its Model instead, and open an Engine where it "
            "is needed."
        )


def core_of(engine: object) -> EngineCore:
    if not isinstance(engine, Engine):
        raise InputError(f"engine must be a tsbatch.Engine, not {type(engine).__name__}.")
    return engine._core


def given_or_bundled(model: object) -> Model:
    if isinstance(model, str | os.PathLike):
        return named_model(Path(model))
    if not isinstance(model, Model | None):
        raise InputError(
            f"model must be a tsbatch.Model or its file's path, not {type(model).__name__}. "
            "Get one from Model.load or Model.from_torch."
        )
    return model or Model.load()
