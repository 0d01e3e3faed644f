"""What a worker process keeps between tasks, and how it reaches the user."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import distributed

from tsbatch.backends.choice import device_for_one_call
from tsbatch.backends.threads import usable_cores
from tsbatch.engine.core import EngineCore
from tsbatch.engine.task import Result, complete
from tsbatch.errors import InputWarning
from tsbatch.model.model import Model, fingerprint_of
from tsbatch.tasks.operation import Work

_MODELS_KEPT = 4
_opening = threading.Lock()


@dataclass(frozen=True)
class _ModelKey:
    """Equal for equal models, since every task unpickles its own copy."""

    fingerprint: str
    model: Model = field(compare=False)


def do_work(work: Work[Result], model: Model, steps: int, settings: Mapping[str, Any]) -> Result:
    """On the engine that this process's tasks share. `steps` is the size of the whole input."""
    device = device_for_one_call(settings.get("device", "auto"), model._network, steps)
    threads = settings.get("threads")
    chosen = {**settings, "device": device, "threads": _threads() if threads is None else threads}
    with _opening:
        engine = _open(_ModelKey(fingerprint_of(model), model), **chosen)
    return complete(work(engine.slots), engine)


def warn(message: str) -> None:
    """Warn here, and on the cluster's clients if this is a worker."""
    distributed.warn(message, InputWarning)


@lru_cache(_MODELS_KEPT)  # an engine that drops out ends with the last task that uses it
def _open(key: _ModelKey, **settings: Any) -> EngineCore:
    engine = EngineCore(key.model, **settings)
    if engine.backend.precision != engine.precision:
        warn(f"A worker runs in float32, since {engine.precision} would be no faster there.")
    return engine


def _threads() -> int | None:
    """Workers on one machine see the same cores, so each takes only its share."""
    try:
        worker = distributed.get_worker()
    except ValueError:  # one of Dask's local schedulers
        return None
    return min(int(worker.state.nthreads), usable_cores())
