"""The installed command in a process of its own, on pipes and on a terminal."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "tsbatch"]
EARTH = Path(__file__).parents[2] / "data" / "earth.csv"


def run_with_imports(*arguments, **settings):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True, **settings)
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_loads_no_heavy_library():
    text, imported = run_with_imports("forecast", "--help")
    assert "--horizon" in text
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "numba", "pyarrow", "torch", "fastapi"}


def test_a_pipe_gets_csv_and_torch_is_never_loaded():
    text, imported = run_with_imports("forecast", "-", "--horizon", "2", input=EARTH.read_text())
    assert text.splitlines()[1].startswith("Mauna Loa CO2,2002-01-05,37")
    assert len(text.splitlines()) == 7
    assert "numba" in imported
    assert not imported & {"torch", "matplotlib"}


def test_a_second_run_never_loads_scipy():
    arguments = "forecast", EARTH, "--horizon", "2"
    run_with_imports(*arguments)  # Numba loads it if it has to compile
    assert not run_with_imports(*arguments)[1] & {"scipy.special", "scipy.linalg"}


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs POSIX")
def test_a_terminal_gets_a_progress_bar_and_a_short_table_with_ids_as_text(tmp_path):
    (tmp_path / "in.csv").write_text(EARTH.read_text().replace("Mauna Loa CO2", "[red]\x1b[2J"))
    ours, theirs = os.openpty()
    environment = os.environ | {"COLUMNS": "140", "TERM": "xterm"}
    command = [*COMMAND, "forecast", tmp_path / "in.csv", "--horizon", "30"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # how Linux ends a terminal
            while chunk := os.read(ours, 65536):
                screen += chunk
    os.close(ours)
    assert process.returncode == 0
    assert b"Computing" in screen
    assert screen.count(rb"[red]\x1b[2J") == 20
    assert b"\x1b[2J" not in screen
    assert b"70 more rows" in screen
