"""A small input takes little memory, or is refused with the limit that it passes."""

import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from tests.streams.examples import MODELS, hourly
from tsbatch.model.file import write_model
from tsbatch.model.imported_spec import ImportedSpec

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's data")

CAPPED = """
import resource
import pyarrow as pa
from tsbatch.cli.app import main

pa.set_cpu_count(2)
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
main()
"""


@pytest.fixture
def capped(tmp_path, monkeypatch):
    """Runs a command line in 1 GB, and gives its status and its messages."""
    hourly(50).drop(columns="price").to_csv(tmp_path / "in.csv", index=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread has a large buffer
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")  # the others reserve a gigabyte

    def run(line):
        threads = "" if "--threads" in line else "--threads 2"
        arguments = shlex.split(f"{line} {threads} --device cpu".replace("@", f"{tmp_path}/"))
        command = [sys.executable, "-c", CAPPED, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=280)
        return done.returncode, " ".join(done.stderr.split())

    return run


def save_with_window(path, window):
    spec = ImportedSpec(("y",), predicts="next", targets=(0,), window=window)
    write_model(path, MODELS["imported"]()._network, spec)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast @in.csv --horizon 2 --slots 1000000000", "slots can be at most 131,072"),
        ("forecast @in.csv --horizon 2 --threads 1000000", "threads can be at most 1,024"),
        ("forecast @in.csv --horizon 50000000", "limit for this input, 14,285,714 rows"),
        ("forecast @in.csv --horizon 2 --model @window", "at most 100,000 steps"),
        ("forecast @in.csv --horizon 2 --model @nested", "nested too deeply"),
        (
            "backtest @long.csv --horizon 20000 --n-windows 20000 --step-size 1",
            "400,000,000 rows, and the limit",
        ),
    ],
)
def test_a_refusal_names_the_limit(capped, tmp_path, line, message):
    save_with_window(tmp_path / "window", 10**9)
    metadata = {"tsbatch": "[" * 200_000 + "]" * 200_000}
    safetensors.numpy.save_file({"a": np.zeros(1, np.float32)}, tmp_path / "nested", metadata)
    pd.DataFrame({"y": np.arange(50_000) % 7}).to_csv(tmp_path / "long.csv", index=False)
    status, messages = capped(line)
    assert (status, message in messages) == (2, True), messages


def test_a_backtest_longer_than_every_series_has_no_rows(capped, tmp_path):
    status, messages = capped("backtest @in.csv --horizon 100000000 -o @out.csv")
    assert (status, "Too short" in messages) == (0, True), messages
    assert pd.read_csv(tmp_path / "out.csv").empty


def test_the_most_slots_fit(capped):
    assert capped("forecast @in.csv --horizon 2 --slots 131072")[0] == 0


def test_many_short_series_fit_with_the_longest_window(capped, tmp_path):
    save_with_window(tmp_path / "window", 100_000)
    rows = hourly(2, [f"s{number}" for number in range(3000)]).drop(columns="price")
    rows.to_csv(tmp_path / "many.csv", index=False)
    status, messages = capped("forecast @many.csv --horizon 1 --model @window -o @out.csv")
    assert status == 0, messages
    assert pd.read_csv(tmp_path / "out.csv").forecast.count() == 3000
