import subprocess
import sys

import pytest

LOADED_WITH_THEIR_CALLERS = {"choose_terms", "search", "strongest_seasons", "_last_known"}
LIST_UNCOMPILED = """
import importlib, pkgutil, numba, tsbatch
from tsbatch.cli.compile import compile_all

compile_all()
for found in pkgutil.walk_packages(tsbatch.__path__, "tsbatch."):
    if {"__main__", "training", "gpu", "importers", "cluster"}.isdisjoint(found.name.split(".")):
        for name, value in vars(importlib.import_module(found.name)).items():
            if isinstance(value, numba.core.dispatcher.Dispatcher):
                print(name, len(value.signatures))
"""


@pytest.mark.timeout(900)
def test_it_reaches_every_compiled_function():
    done = subprocess.run([sys.executable, "-c", LIST_UNCOMPILED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    counts = [line.split() for line in done.stdout.splitlines()]
    assert ["run_shard", "1"] in counts
    counts = [each for each in counts if each != ["_find_incidents", "2"]]  # alone and jointly
    assert {name for name, count in counts if count != "1"} <= LOADED_WITH_THEIR_CALLERS
    assert "warning" not in done.stderr.lower()


def test_without_a_writable_folder_it_says_what_to_set(cli, monkeypatch):
    monkeypatch.setattr("tsbatch.jit._folders", lambda source: ([], []))
    outcome = cli("compile")
    assert (outcome.status, "Set NUMBA_CACHE_DIR" in outcome.err) == (2, True)
