"""A real cluster of two worker processes on this machine, for frames and for files."""

import gc
import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import dask
import distributed
import numpy as np
import pandas as pd
import psutil
import pytest

import tsbatch
from tests.cli.conftest import cli  # noqa: F401
from tests.cluster.frames import assert_same, long_frame, shuffled, split
from tests.networks import gru, small_model
from tsbatch import InputError, InputWarning, Model
from tsbatch.cli import session
from tsbatch.cluster import client as remote
from tsbatch.engine.core import EngineCore
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.tables.reader import read_files

ROWS = shuffled(long_frame(series=40, steps=90, freq="h"))
CALLS = {
    "forecast": partial(tsbatch.forecast, horizon=6),
    "score": tsbatch.score,
    "summary": partial(tsbatch.score, summary=True),
    "backtest": partial(tsbatch.backtest, horizon=4, n_windows=3),
}
ON_LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    tsbatch.score(ROWS)  # compiled once, and not by both workers
    settings = {"temporary-directory": str(tmp_path_factory.mktemp("dask"))}
    with (
        dask.config.set(settings),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **ON_LOOPBACK) as cluster,
        distributed.Client(cluster) as client,
    ):
        processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
        sockets = [found for process in processes for found in process.net_connections()]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        # Let each worker see more cores than its share, however few this machine has.
        client.run(lambda: setattr(os, "sched_getaffinity", lambda _: range(8)))
        yield client


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return outcome


def engines(client):
    """The identity, threads and steps of the engines that are alive in each worker."""

    def found():
        alive = [item for item in gc.get_referrers(EngineCore) if type(item) is EngineCore]
        return [(id(engine), engine.threads, engine.stats.steps) for engine in alive]

    return list(client.run(found).values())


@pytest.mark.parametrize("name", CALLS)
def test_rows_equal_the_local_result(client, name):
    frame = split(ROWS, 4)
    assert_same(CALLS[name](frame).compute(), CALLS[name](frame.compute()))


def test_a_merged_input_whose_columns_are_inferred(client):
    notes = split(ROWS[["unique_id", "ds"]].assign(note="x"), 4)
    merged = split(ROWS, 4).merge(notes, on=["unique_id", "ds"])
    computed, local = (
        result.sort_values(["unique_id", "ds"], ignore_index=True)
        for result in (tsbatch.forecast(merged, 2).compute(), tsbatch.forecast(merged.compute(), 2))
    )
    assert_same(computed, local)


def test_nothing_runs_until_asked_and_each_worker_keeps_one_engine(client):
    def forecast_on_each_worker():
        for at, address in enumerate(client.nthreads()):
            tsbatch.forecast(split(ROWS), 2 + at).compute(workers=address)
        return engines(client)

    before = forecast_on_each_worker()
    with distributed.get_task_stream(client) as tasks:
        tsbatch.forecast(split(ROWS), 9)
    assert (tasks.data, engines(client)) == ([], before)
    after = forecast_on_each_worker()
    assert len(after) == 2
    for (first,), (second,) in zip(before, after, strict=True):
        assert second[:2] == (first[0], 1)
        assert second[2] > first[2]


def test_errors_and_warnings_reach_the_caller(client):
    repeated = split(pd.concat([ROWS, ROWS[:1]]))
    with pytest.raises(InputError, match="1 row repeated"):
        tsbatch.score(repeated, strict=True).compute()
    with pytest.warns(InputWarning, match="1 row repeated") as caught:  # noqa: PT031
        tsbatch.score(repeated).compute()
        wait_until(lambda: any(warning.category is InputWarning for warning in caught))


@pytest.fixture
def both(cli, client, monkeypatch):  # noqa: F811
    """Runs a command here and on the cluster, in tables of a few series, and compares the two."""
    monkeypatch.setattr(session, "read_files", partial(read_files, max_rows=600))
    ROWS.to_csv("rows.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", index=False)

    def run(line, *outputs):
        def steps():
            return sum(engine[2] for worker in engines(client) for engine in worker)

        local, files = cli(line), [Path(name).read_bytes() for name in outputs]
        for name in outputs:
            Path(name).unlink()
        before = steps()
        outcome = cli(f"{line} --dask {client.scheduler.address}")
        assert (outcome.status, outcome.out) == (local.status, local.out)
        assert [Path(name).read_bytes() for name in outputs] == files
        assert notes(outcome) == notes(local)
        assert outcome.status or steps() > before
        return outcome

    return run


def notes(outcome):
    return sorted(line for line in outcome.err.splitlines() if not line.startswith("Compiling"))


def test_commands_give_the_local_output(both):
    assert len(both("forecast rows.csv --dayfirst --horizon 3 --mean").table) == 120
    assert "MASE" in both("backtest rows.csv --dayfirst --horizon 3 -o b.parquet", "b.parquet").err
    line = "score data/us_economy.csv --summary s.csv --plot s.png"
    assert both(line, "s.csv", "s.png").status == 0
    assert len(both("score rows.csv --dayfirst").table) == len(ROWS)
    assert "Set dayfirst" in both("score rows.csv").err


def test_a_command_with_an_imported_model_a_future_and_engine_flags(both):
    spec = ImportedSpec(inputs=("y", "promo"), predicts="next", targets=(0,))
    Model(small_model(gru, inputs=2, outputs=1)._network, spec).save("m.safetensors")
    rows = long_frame().assign(promo=1.0)
    rows.loc[3, "y"] = np.nan
    rows[rows.ds < "2024-04-07"].to_csv("past.csv", index=False)
    rows[rows.ds >= "2024-04-07"].to_csv("future.csv", index=False)
    line = "forecast past.csv --horizon 3 --model m.safetensors --future future.csv"
    assert "warning" in both(f"{line} --mode static --slots 3").err
    assert both(f"{line} --strict").status == 2
    assert "no backend 'abacus'" in both(f"{line} --backend abacus").err


def test_state_is_refused(cli):  # noqa: F811
    for command in ("score", "forecast --horizon 2"):
        outcome = cli(f"{command} data/earth.csv --state s.db --dask tcp://127.0.0.1:0")
        assert (outcome.status, "--state or --dask" in outcome.err) == (2, True)
    assert not Path("s.db").exists()


def test_a_cluster_that_cannot_be_used_is_a_clear_error(cli, client, monkeypatch):  # noqa: F811
    monkeypatch.setattr(remote, "CONNECT_SECONDS", 1)

    def error(address):
        outcome = cli(f"score data/earth.csv -o out.csv --dask '{address}'")
        assert not Path("out.csv").exists()
        return outcome.status, outcome.err

    with socket.create_server(("127.0.0.1", 0)) as silent:
        status, text = error(f"127.0.0.1:{silent.getsockname()[1]}")
    assert (status, "No Dask scheduler answered" in text) == (1, True)
    with distributed.LocalCluster(n_workers=0, **ON_LOOPBACK) as idle:
        status, text = error(idle.scheduler_address)
    assert (status, "has no workers" in text) == (1, True)
    status, text = error(next(iter(client.nthreads())))
    assert (status, "is a Dask worker" in text) == (2, True)
    for address in ("", "127.0.0.1", "pigeon://127.0.0.1:0"):
        status, text = error(address)
        assert (status, "Write it like" in text) == (2, True)
    for name in ("tsbatch.cluster", remote.__name__):
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, text = error("127.0.0.1:0")
    assert (status, "pip install 'dask[dataframe,distributed]'" in text) == (2, True)


def killed_in_mid_run(client, folder, work):
    """Holds the first worker to call its engine, kills it there, and returns what `work` gives."""
    client.wait_for_workers(2)
    held = folder / "held"

    def lay_trap():
        run = EngineCore.run

        def run_unless_first(engine, jobs):
            with suppress(FileExistsError):
                held.symlink_to(str(os.getpid()))
                time.sleep(300)
            return run(engine, jobs)

        EngineCore.run = run_unless_first
        return os.getpid()

    addresses = {process: address for address, process in client.run(lay_trap).items()}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        wait_until(lambda: held.is_symlink() or running.done())
        assert not running.done()
        victim = int(held.readlink().name)
        os.kill(victim, signal.SIGKILL)
        result = running.result()
    assert addresses[victim] not in client.nthreads()
    return result


def test_a_worker_is_killed_while_it_scores_a_frame(client, tmp_path):
    frame = split(ROWS, 6)
    computed = killed_in_mid_run(client, tmp_path, tsbatch.score(frame).compute)
    assert_same(computed, tsbatch.score(frame.compute()))


def test_a_worker_is_killed_while_it_scores_a_file(client, cli, both, tmp_path):  # noqa: F811
    line = "score rows.csv --dayfirst"
    on_cluster = partial(cli, f"{line} --dask {client.scheduler.address}")
    outcome = killed_in_mid_run(client, tmp_path, on_cluster)
    assert (outcome.status, outcome.out) == (0, cli(line).out)
