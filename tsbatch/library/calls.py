"""What every library function on a frame does around its task: options, warnings, an engine."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict

from tsbatch.backends.choice import device_for_one_call
from tsbatch.backends.threads import usable_cores
from tsbatch.engine.engine import Engine, given_or_bundled
from tsbatch.engine.task import Result, Task, complete
from tsbatch.errors import InputError, InputWarning, Notices
from tsbatch.model.model import Model
from tsbatch.tables.options import Names, TableOptions
from tsbatch.tables.reader import read_frame
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.dispatch import Method
from tsbatch.tasks.tabular import Setting


class TableArguments(TypedDict, total=False):
    """How to read a frame. Whatever is left out is inferred; docs/tables.md has the rules."""

    id_col: Names
    time_col: Names
    target_col: Names
    freq: Any
    season: Any
    fill: str
    duplicates: str
    strict: bool
    dayfirst: bool | None
    time_format: str | None
    decimal: str | None


@dataclass(frozen=True)
class Call(Setting):
    engine: Engine | None

    def read(self, data: object, method: Method) -> SeriesTable:
        return read_frame(data, method.options, method.requirements, self.notices)

    def complete(self, task: Task[Result], steps: int) -> Result:
        """Run a task of about `steps` steps on the caller's engine, or on one of its own."""
        if self.engine is not None:
            return complete(task, self.engine)
        device = device_for_one_call("auto", self.model._network, steps)
        with Engine(self.model, device=device) as engine:
            return complete(task, engine)


@contextmanager
def call(
    model: Model | None, engine: Engine | None, arguments: TableArguments, cutoff: object = None
) -> Iterator[Call]:
    """Enter this in the public function itself, so that warnings point at the user's line."""
    unknown = arguments.keys() - TableArguments.__annotations__.keys()
    if unknown:
        known = ", ".join(TableArguments.__annotations__)
        raise TypeError(f"Unexpected argument {min(unknown)!r}. The table options are {known}.")
    options: dict[str, Any] = dict(arguments)
    remarks: list[str] = []
    notices = Notices(on_warning=remarks.append, strict=bool(options.pop("strict", False)))
    model, table = model_of(model, engine), TableOptions(**options, cutoff=cutoff)
    yield Call(
        model, table, notices, engine, threads=engine._core.threads if engine else usable_cores()
    )
    for remark in remarks:
        warnings.warn(remark, InputWarning, stacklevel=4)


def model_of(model: Model | None, engine: Engine | None) -> Model:
    if not isinstance(engine, Engine | None):
        raise InputError(f"engine must be a tsbatch.Engine, not {type(engine).__name__}.")
    if engine is None:
        return given_or_bundled(model)
    if model is not None and model is not engine._core.model:
        raise InputError("The engine runs another model. Give either model or engine, not both.")
    return engine._core.model
