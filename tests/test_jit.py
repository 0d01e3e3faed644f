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
# Without this capability, root heeds permissions too.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "tsbatch"
    package.mkdir()
    shutil.copy(tsbatch.jit.__file__, package)
    (package / "__init__.py").touch()
    (package / "kernel.py").write_text(KERNEL)
    (package / "constants.py").write_text("ANSWER = 1")
    return package


def answer_and_cache_hits(package, report=REPORT, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [*AS_A_USER, sys.executable, "-B", "-c", report]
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


def flipped(content):
    at = content.index(b"ELF") + 80 if b"ELF" in content else len(content) // 2
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_rebuilt(package, suffix):
    answer_and_cache_hits(package)
    for damage in lambda _: b"", lambda whole: whole[: len(whole) // 2], flipped:
        (file,) = package.glob(f"__pycache__/*.{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert answer_and_cache_hits(package) == (1, 0)
        assert answer_and_cache_hits(package) == (1, 1)


@pytest.mark.parametrize("place", ["beside the package", "NUMBA_CACHE_DIR"])
def test_a_read_only_cache_is_used_and_a_writable_one_takes_the_rest(package, place):
    home, given = package.with_name("home"), package.with_name("given")
    settings = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    if place == "NUMBA_CACHE_DIR":
        settings[place] = str(given)
    (package / "kernel.py").write_text(KERNEL.replace("answer()", "answer(argument=0)"))
    home.mkdir()
    answer_and_cache_hits(package, **settings)
    for folder in package, home, *package.glob("__pycache__"), *given.glob("*"):
        folder.chmod(0o555)
    another_type = REPORT.replace("answer()", "answer(0.5)")
    assert answer_and_cache_hits(package, **settings) == (1, 1)
    assert answer_and_cache_hits(package, another_type, **settings) == (1, 0)
    assert answer_and_cache_hits(package, another_type, **settings) == (1, 0)  # nothing is writable
    home.chmod(0o755)
    assert answer_and_cache_hits(package, another_type, **settings) == (1, 0)
    assert answer_and_cache_hits(package, another_type, **settings) == (1, 1)
    assert answer_and_cache_hits(package, **settings) == (1, 1)
