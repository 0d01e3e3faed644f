"""Each program runs in a process of its own, so that pytest is never forked."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tsbatch import Streams

PRELUDE = """
import multiprocessing, os, sys, threading, time, traceback, warnings
from contextlib import contextmanager
import pytest
from tests.streams.examples import MODELS, hourly
from tsbatch import InputError, Streams

os.chdir(sys.argv[1])
ROWS = hourly(60, ["a"]).drop(columns="price")
streams = Streams("state.db")
streams.score(ROWS[:20])

def fork(work):
    if not (child := os.fork()):
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return child

def wait(child):
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.fixture
def points_after(tmp_path):
    def run(program):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program), tmp_path]
        root = Path(__file__).parents[2]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=200)
        assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
        with Streams(tmp_path / "state.db") as streams:
            return streams.info().points.tolist()

    return run


@pytest.mark.parametrize("its_streams", ["Streams('state.db')", "streams"])
def test_a_child_keeps_what_it_appends_after_the_parent_has_closed(points_after, its_streams):
    assert points_after(f"""
        opened, closed = multiprocessing.Event(), multiprocessing.Event()
        def work():
            own = {its_streams}
            own.score(ROWS[20:30])
            opened.set()
            assert closed.wait(100)
            own.score(ROWS[30:])
        child = fork(work)
        assert opened.wait(100)
        assert streams.info().points[0] == 30
        streams.close()
        closed.set()
        wait(child)
    """) == [60]


def test_a_child_that_only_exits_takes_nothing_with_it(points_after):
    assert points_after("""
        if not (child := os.fork()):
            sys.exit()
        streams.score(ROWS[20:40])
        wait(child)
        streams.score(ROWS[40:])
        os._exit(0)
    """) == [60]


def test_a_pool_forks_while_a_thread_appends(points_after):
    assert points_after("""
        def work(name):
            streams.score(ROWS.assign(unique_id=name))
        def append():
            for at in range(20, 60):
                streams.score(ROWS[at : at + 1])
        thread = threading.Thread(target=append)
        thread.start()
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            pool.map(work, "bcdef", chunksize=1)
        thread.join()
    """) == [60] * 6  # fmt: skip


def test_a_fork_within_a_call_is_refused_in_the_child_and_harmless_to_the_parent(points_after):
    assert points_after("""
        def fork_once(*_):
            if child := os.fork():
                return wait(child)
            with pytest.raises(RuntimeError, match="forked in the middle"):
                Streams("state.db")
            with pytest.raises(RuntimeError, match="forked in the middle"):
                streams.info()
            Streams("other.db").score(ROWS)
            sys.exit()
        warnings.showwarning = fork_once
        streams.score(ROWS[10:40])  # it warns of the overlap before it commits
        streams.score(ROWS[40:])
    """) == [60]


def test_a_fork_does_not_wait_for_ever_for_another_thread(points_after):
    assert points_after("""
        import tsbatch.streams.stores.sqlite
        tsbatch.streams.stores.sqlite.BUSY_SECONDS = 0.1
        own, inside, forked = Streams("state.db"), threading.Event(), threading.Event()
        warnings.showwarning = lambda *_: (inside.set(), forked.wait(100))
        thread = threading.Thread(target=own.score, args=[ROWS[10:]])
        thread.start()
        assert inside.wait(100)
        wait(fork(lambda: pytest.raises(RuntimeError, own.info).match("forked in the middle")))
        forked.set()
        thread.join()
    """) == [60]


def test_the_same_file_is_opened_again_and_never_a_new_one(points_after):
    assert points_after("""
        memory = Streams()
        memory.score(ROWS)
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        wait(fork(lambda: (streams.score(ROWS[20:40]), streams.close(), memory.info("a"))))
        assert memory.info().points[0] == 60

        os.rename("../state.db", "../moved.db")
        pytest.raises(InputError, streams.score, ROWS[40:]).match("deleted, moved or replaced")
        assert os.listdir() == [] and not os.path.exists("../state.db")
        Streams("../state.db", model=MODELS["imported"]()).close()
        pytest.raises(InputError, streams.score, ROWS[40:]).match("deleted, moved or replaced")

        wait(fork(lambda: None))
        os.rename("../moved.db", "../state.db")
        streams.score(ROWS[40:])
    """) == [60]
