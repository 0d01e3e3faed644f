"""A cluster that runs the network for tables that are read and written in this process."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import dask
import distributed

from tsbatch.arrays import Float64s, Ints
from tsbatch.cluster.worker import engine_for
from tsbatch.engine.task import Result, Task, complete
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import Model
from tsbatch.predictors.protocol import Prediction, Scores
from tsbatch.series.panel import Panel
from tsbatch.tables.options import TableOptions
from tsbatch.tasks.dispatch import Method
from tsbatch.tasks.tabular import Setting

PATIENCE = 10
"""Seconds to wait for the scheduler to answer, and again for a first worker."""
_MOST_TABLES = 32


class Cluster(ExitStack):
    def __init__(
        self, address: str, model: Model, engine: Mapping[str, Any], on_steps: Callable[[int], None]
    ) -> None:
        super().__init__()
        self._address, self._model, self._engine, self._on_steps = address, model, engine, on_steps
        with ExitStack() as opened:
            # Tables travel inside their tasks, so that the scheduler can rerun a lost one.
            limit = {"distributed.admin.large-graph-warning-threshold": "1TB"}
            opened.enter_context(dask.config.set(limit))
            log = logging.getLogger("distributed.client")  # tracebacks of what is reported below
            opened.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
            self._client = opened.enter_context(_connect(address))
            threads = self._checked_workers()
            self.push(opened.pop_all())
        self.tables_at_once = min(sum(threads) + len(threads), _MOST_TABLES)
        self.steps = 0
        """The size of the whole input, by which workers choose a device."""

    def setting(self, local: Setting) -> Setting:
        """Its tasks are to be finished by `complete`."""
        return _RemoteSetting(local.model, local.options, local.notices, self)

    @staticmethod
    def complete(task: Task[Result]) -> Result:
        try:
            next(task)
        except StopIteration as end:
            result: Result = end.value
            return result
        raise RuntimeError("A task of a cluster's setting has no jobs for a local engine.")

    def _predict(self, options: TableOptions, name: str, panel: Panel, *rest: object) -> Any:
        order = partial(
            _predict, self._model, options, name, (panel, *rest), self.steps, self._engine
        )
        try:
            outcome = self._client.submit(order, pure=False).result()
        except distributed.KilledWorker as error:
            raise OSError(
                "Several Dask workers died on the same table. Look in their logs, and give them "
                "more memory."
            ) from error
        except (CancelledError, distributed.client.ClosedClientError) as error:
            raise ConnectionError(f"Lost the Dask scheduler at {self._address}.") from error
        self._on_steps(len(panel.values))
        return outcome

    def _checked_workers(self) -> list[int]:
        """Each worker's threads."""
        try:
            self._client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError as error:
            raise ConnectionError(
                f"The Dask scheduler at {self._address} has no workers. Start some with: "
                f"dask worker {self._address}"
            ) from error
        own = version("tsbatch")
        found = self._client.run(version, "tsbatch", on_error="return")
        found[self._address] = _scheduler_version(self._client)
        for where, theirs in found.items():
            if theirs != own:
                has = f"tsbatch {theirs}" if isinstance(theirs, str) else "no tsbatch"
                raise OSError(f"The Dask process at {where} has {has}. Install {own} there.")
        return list(self._client.nthreads().values())


def _connect(address: str) -> distributed.Client:
    try:
        # A Client waits for ever on a port that is open and silent, whatever its timeout.
        kind = asyncio.run(asyncio.wait_for(_kind_of_server(address), PATIENCE))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Cannot use the Dask address {address!r} ({error}). Write it like tcp://10.0.0.5:8786."
        ) from error
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answered at {address} within {PATIENCE} seconds."
        ) from error
    if kind != "Scheduler":
        raise InputError(f"{address} is a Dask {kind.lower()}. Give its scheduler's address.")
    return distributed.Client(address, timeout=PATIENCE, set_as_default=False)


async def _kind_of_server(address: str) -> str:
    security = distributed.Security().get_connection_args("client")
    async with distributed.rpc(address, connection_args=security) as server:
        return str((await server.identity())["type"])


def _scheduler_version(client: distributed.Client) -> str | None:
    try:
        return str(client.run_on_scheduler(version, "tsbatch"))
    except ImportError:
        return None


@dataclass(frozen=True)
class _RemoteSetting(Setting):
    cluster: Cluster

    def method(self, forecast: bool = False) -> Method:
        predictor: Any = _RemotePredictor(self)
        return replace(super().method(forecast), predictor=predictor)


@dataclass(frozen=True)
class _RemotePredictor:
    """A `Predictor` whose tasks wait for a worker, and have no jobs of their own."""

    setting: _RemoteSetting

    def forecast(
        self, panel: Panel, horizon: int, levels: Sequence[float], mean: bool, future: Float64s
    ) -> Task[Prediction]:
        return self._task("forecast", panel, horizon, levels, mean, future)

    def score(self, panel: Panel, levels: Sequence[float], threshold: float | None) -> Task[Scores]:
        return self._task("score", panel, levels, threshold)

    def backtest(
        self, panel: Panel, series: Ints, cuts: Ints, horizon: int, levels: Sequence[float]
    ) -> Task[Prediction]:
        return self._task("backtest", panel, series, cuts, horizon, levels)

    def _task(self, name: str, panel: Panel, *rest: object) -> Task[Any]:
        yield from ()
        result, remarks = self.setting.cluster._predict(self.setting.options, name, panel, *rest)
        for remark in remarks:
            self.setting.notices.warn(remark)
        return result


def _predict(
    model: Model,
    options: TableOptions,
    name: str,
    arguments: Sequence[object],
    steps: int,
    engine: Mapping[str, Any],
) -> tuple[object, list[str]]:
    """On a worker: a predictor's result, and its warnings."""
    remarks: list[str] = []
    predictor = Setting(model, options, Notices(remarks.append)).method().predictor
    return complete(getattr(predictor, name)(*arguments), engine_for(model, steps, engine)), remarks
