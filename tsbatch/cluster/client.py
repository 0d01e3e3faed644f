"""A connection to a cluster, for tables that this process reads and writes itself."""

import asyncio
import logging
from collections.abc import Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from typing import Any

import dask
import distributed

from tsbatch.cluster.worker import do_work
from tsbatch.engine.task import Result
from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.tasks.operation import Work

CONNECT_SECONDS = 10
"""Seconds to wait for the scheduler to answer, and again for a first worker."""
_MOST_TABLES = 32


class Cluster(ExitStack):
    def __init__(self, address: str, model: Model, engine: Mapping[str, Any]) -> None:
        super().__init__()
        self._address, self._model, self._engine = address, model, engine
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

    def complete(self, work: Work[Result], steps: int) -> Result:
        """Have a worker do it. `steps` is the size of the whole input, for choosing a device."""
        try:
            call = partial(do_work, work, self._model, steps, self._engine)
            result: Result = self._client.submit(call, pure=False).result()
        except distributed.KilledWorker as error:
            raise OSError(
                "Several Dask workers died on the same table. Look in their logs, and give them "
                "more memory."
            ) from error
        except (CancelledError, distributed.client.ClosedClientError) as error:
            raise ConnectionError(f"Lost the Dask scheduler at {self._address}.") from error
        return result

    def _checked_workers(self) -> list[int]:
        """Each worker's threads."""
        try:
            self._client.wait_for_workers(1, timeout=CONNECT_SECONDS)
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
        kind = asyncio.run(asyncio.wait_for(_kind_of_server(address), CONNECT_SECONDS))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Cannot use the Dask address {address!r} ({error}). Write it like tcp://10.0.0.5:8786."
        ) from error
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answered at {address} within {CONNECT_SECONDS} seconds."
        ) from error
    if kind != "Scheduler":
        raise InputError(f"{address} is a Dask {kind.lower()}. Give its scheduler's address.")
    return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)


async def _kind_of_server(address: str) -> str:
    security = distributed.Security().get_connection_args("client")
    async with distributed.rpc(address, connection_args=security) as server:
        return str((await server.identity())["type"])


def _scheduler_version(client: distributed.Client) -> str | None:
    try:
        return str(client.run_on_scheduler(version, "tsbatch"))
    except ImportError:
        return None
