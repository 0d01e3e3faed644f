"""An engine in the life of a real process: exit, signals, forks."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX")

PRELUDE = """
import os, sys, threading
import numpy as np
from tests.networks import random_series, small_model
from tsbatch import Engine
from tsbatch.engine.jobs import Jobs

engine = Engine(small_model(units=64, outputs=3), threads=2, device="cpu")
series = random_series([200] * 20)
zero = np.zeros(8, int)
endless = Jobs(series[0], zero, zero + 1, fed=zero + 10**12, keep=zero)
"""


def start(program):
    command = [sys.executable, "-u", "-c", PRELUDE + program]
    root = Path(__file__).parents[2]
    return subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True)


def output_of(process):
    with process:
        try:
            output, _ = process.communicate(timeout=200)
        finally:
            process.kill()
    assert process.returncode == 0
    return output.split()


def test_a_busy_engine_that_was_never_closed_lets_the_process_end_without_torch():
    program = "engine.run(series); engine._core.submit(endless); print('torch' in sys.modules)"
    assert output_of(start(program)) == ["False"]


def test_ctrl_c_stops_a_long_run_and_leaves_the_engine_usable():
    process = start("""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
scheduler = engine._core._loop.scheduler
scheduler.on_span = lambda tick, segments: tick or print("running")
try:
    engine._core.run(endless)
except KeyboardInterrupt:
    print(len(engine.run(series)))
engine.close()
print(scheduler.running)
""")
    assert process.stdout.readline() == "running\n"
    process.send_signal(signal.SIGINT)
    assert output_of(process) == ["20", "0"]


def test_a_forked_child_uses_and_closes_its_parents_busy_engine():
    program = """
expected = np.concatenate(engine.run(series))
busy = engine._core.submit(endless)
if os.fork() == 0:
    print(np.array_equal(np.concatenate(engine.run(series)), expected))
    engine.close()
    sys.exit()
print(os.wait()[1], np.array_equal(np.concatenate(engine.run(series)), expected))
"""
    assert output_of(start(program)) == ["True", "0", "True"]


def test_a_thread_that_outlives_the_main_thread_can_still_score_in_many_rounds():
    program = """
import pandas as pd, tsbatch
table, bundled = pd.Series(np.arange(40_000.0) % 7), tsbatch.Engine(threads=2)
def work():
    threading.main_thread().join()
    print(len(tsbatch.score(table, engine=bundled)))
tsbatch.score(table, engine=bundled)
threading.Thread(target=work).start()
"""
    assert output_of(start(program)) == ["40000"]


def test_a_thread_that_outlives_the_main_thread_can_still_run():
    program = """
def work():
    threading.main_thread().join()
    print(len(engine.run(series)))
engine.run(series)
threading.Thread(target=work).start()
"""
    assert output_of(start(program)) == ["20"]
