"""What every library function does around its operation: options, warnings and an engine."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from tsbatch.backends.threads import usable_cores
from tsbatch.engine.core import EngineCore, as_precision, open_for_one_call
from tsbatch.engine.engine import Engine, ModelOrPath, core_of, given_or_bundled
from tsbatch.engine.task import complete
from tsbatch.errors import InputError, InputWarning, Notices
from tsbatch.model.model import Model
from tsbatch.tables.options import Scope, TableOptions, options_for
from tsbatch.tables.reader import read_frame
from tsbatch.tasks.operation import Context, Operation

_OPTIONS = options_for(Scope.FRAME)


class Runtime(NamedTuple):
    """What a call runs on. Without an engine, it opens one."""

    model: Model
    engine: EngineCore | None
    precision: str


@dataclass(frozen=True)
class Call(Context):
    engine: EngineCore | None
    precision: str

    def apply(self, operation: Operation[Any], data: object, future: Any = None) -> Any:
        """The operation's result as the kind of frame that `data` is; a lazy one for Dask."""
        if not _is_dask(data):
            return self.apply_here(operation, data, in_memory(future))
        from tsbatch.cluster.graph import lazy_result

        if self.engine is not None:
            raise InputError("Each Dask worker opens its own engine. Give model instead of engine.")
        return lazy_result(operation, self.model, self.precision, data, future)

    def apply_here(self, operation: Operation[Any], data: object, future: object = None) -> Any:
        table = read_frame(data, operation.options, operation.requirements, self.notices)
        work = operation.prepare(table, operation.future_source(future))
        with ExitStack() as opened:
            engine = self.engine or opened.enter_context(
                open_for_one_call(self.model, work.steps, precision=self.precision)
            )
            result = complete(work(engine.slots), engine)
        return table.to_frame(operation.to_table(table, result))


@contextmanager
def call(runtime: Runtime, arguments: Mapping[str, Any], cutoff: object = None) -> Iterator[Call]:
    """Enter this in the public function itself, so that warnings point at the user's line."""
    options, messages = table_options(arguments, cutoff), list[str]()
    notices = Notices(on_warning=messages.append, strict=bool(options.strict))
    model, engine, precision = runtime
    threads = engine.threads if engine else usable_cores()
    yield Call(model, options, notices, engine, precision, threads=threads)
    for message in messages:
        warnings.warn(message, InputWarning, stacklevel=4)


def table_options(arguments: Mapping[str, Any], cutoff: object = None) -> TableOptions:
    if unknown := arguments.keys() - _OPTIONS.keys():
        known = ", ".join(_OPTIONS)
        raise TypeError(f"Unexpected argument {min(unknown)!r}. The table options are {known}.")
    return TableOptions(**arguments, cutoff=cutoff)


def runtime_of(model: ModelOrPath | None, engine: Engine | None, precision: str | None) -> Runtime:
    if engine is None:
        chosen = "float32" if precision is None else as_precision(precision)
        return Runtime(given_or_bundled(model), None, chosen)
    core = core_of(engine)
    if model is not None and model is not core.model:
        raise InputError("The engine runs another model. Give either model or engine, not both.")
    if precision not in (None, core.precision, core.backend.precision):
        raise InputError("The engine has another precision. Give precision to the engine alone.")
    return Runtime(core.model, core, core.precision)


def in_memory(data: Any) -> Any:
    return data.compute() if _is_dask(data) else data


def _is_dask(data: object) -> bool:
    """Whoever has a Dask frame has imported Dask, and nobody else should wait for it."""
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(data, dask.DataFrame | dask.Series)
