"""The compile cache, tried on a copy of `jit.py` in a package of its own."""

import os
import shutil
import subprocess
import sys

import pytest

import tsbatch.jit

KERNEL = """
from tsbatch.constants import (
    ANSWER,
)
from tsbatch.jit import jit

@jit
def answer():
    return ANSWER
"""
REPORT = "from tsbatch.kernel import answer; print(answer(), len(answer.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "tsbatch"
    package.mkdir()
    shutil.copy(tsbatch.jit.__file__, package)
    (package / "__init__.py").touch()
    (package / "kernel.py").write_text(KERNEL)
    (package / "constants.py").write_text("ANSWER = 1")
    return package


def answer_and_cache_hits(package, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", REPORT]
    output = subprocess.check_output(command, cwd=package.parent, env=inherited | environment)
    return tuple(map(int, output.split()))


def test_code_is_cached_until_something_that_it_imports_changes(package):
    assert answer_and_cache_hits(package) == (1, 0)
    assert answer_and_cache_hits(package) == (1, 1)
    (package / "constants.py").write_text("ANSWER = 2")
    assert answer_and_cache_hits(package) == (2, 0)


def test_the_cache_follows_what_a_package_imports(package):
    folder = package / "constants"
    folder.mkdir()
    (package / "constants.py").rename(folder / "values.py")
    (folder / "__init__.py").write_text("from tsbatch.constants.values import ANSWER")
    assert answer_and_cache_hits(package) == (1, 0)
    (folder / "values.py").write_text("ANSWER = 2")
    assert answer_and_cache_hits(package) == (2, 0)


def test_cached_code_runs_without_loading_the_compiler(package):
    kernel = KERNEL.replace("return ANSWER", "return np.full(3, ANSWER)")
    (package / "kernel.py").write_text(f"import numpy as np{kernel}")
    report = "import sys, tsbatch.kernel as k; print(k.answer(), 'numba.np.linalg' in sys.modules)"
    command = [sys.executable, "-B", "-c", report]
    runs = [subprocess.check_output(command, cwd=package.parent, text=True) for _ in range(2)]
    assert runs == ["[1 1 1] True\n", "[1 1 1] False\n"]


def test_works_where_no_folder_is_writable(package):
    # A file in the place of each folder stops even root, whom permissions do not.
    blocked = package / "__pycache__"
    blocked.touch()
    assert answer_and_cache_hits(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (1, 0)
