"""Time and peak memory of `tsbatch score` from CSV to CSV, beside the engine's own time.

    python benchmarks/large_files.py [--rows 5e6 5e7] [--layouts grouped interleaved]

The input is generated: hourly series of 1,000 points. The command is timed as a user runs it, from
the start of its process to its end, with a warm compile cache. The engine's time is `Engine.run`
with the same model, for as many series and steps. 50 million rows need about 15 GB of scratch disk.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

LENGTH = 1000
CHUNK = 500_000
TSBATCH = [sys.executable, "-c", "from tsbatch.cli.app import main; main()"]


def write_input(path: Path, rows: int, layout: str) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    count, rng = rows // LENGTH, np.random.default_rng(0)
    ids = pa.array([f"sensor-{series}," for series in range(count)])
    hours = np.datetime64("2026-01-01T00") + np.arange(LENGTH)
    times = pa.array([f"{hour}:00:00,".replace("T", " ") for hour in hours])
    values = pa.array([f"{cents / 100}\n" for cents in range(40_000)])
    levels, day = rng.uniform(5000, 25_000, count), np.sin(np.arange(LENGTH) * np.pi / 12)
    with path.open("wb") as file:
        file.write(b"unique_id,ds,y\n")
        for start in range(0, rows, CHUNK):
            row = np.arange(start, min(start + CHUNK, rows))
            series, step = divmod(row, LENGTH) if layout == "grouped" else divmod(row, count)[::-1]
            cents = levels[series] * (1 + 0.2 * day[step] + rng.normal(0, 0.03, len(row)))
            cells = ids.take(series), times.take(step), values.take(cents.astype(int))
            lines = pc.binary_join_element_wise(*cells, "")
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def engine_seconds(rows: int) -> float:
    import numpy as np

    import tsbatch

    model = tsbatch.Model.load()
    shape = min(rows, CHUNK) // LENGTH, LENGTH, model._network.inputs
    arrays = list(np.random.default_rng(0).standard_normal(shape, np.float32))
    with tsbatch.Engine(model, device="cpu") as engine:
        engine.run(arrays)
        began = time.perf_counter()
        for done in range(0, rows // LENGTH, len(arrays)):
            engine.run(arrays[: rows // LENGTH - done])
        return time.perf_counter() - began


def score(source: Path, result: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak resident gigabytes."""
    began = time.perf_counter()
    process = subprocess.Popen([*TSBATCH, "score", source, "-o", result, "-q", "--device", "cpu"])
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit("tsbatch score failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return seconds, usage.ru_utime + usage.ru_stime, peak


def check(source: Path, result: Path) -> None:
    """The result must have the input's ids, times and values, in the input's order."""
    import pyarrow as pa
    from pyarrow import csv

    types = {"unique_id": pa.string(), "ds": pa.string(), "y": pa.float64()}
    options = csv.ConvertOptions(column_types=types, include_columns=list(types))
    given, written = (csv.read_csv(path, convert_options=options) for path in (source, result))
    if not given.equals(written):
        raise SystemExit(f"the rows of {result} are not those of {source}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", nargs="+", type=float, default=[5e6, 5e7])
    parser.add_argument("--layouts", nargs="+", default=["grouped", "interleaved"])
    parser.add_argument("--repeats", type=int, default=3, help="of the first size; others run once")
    parser.add_argument("--scratch", type=Path, help="a folder on a disk, not in memory")
    arguments = parser.parse_args()
    sizes = [int(rows) // LENGTH * LENGTH for rows in arguments.rows]
    # A child's peak memory starts at its parent's, so all that is large happens in a worker.
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory(dir=arguments.scratch) as folder,
        ProcessPoolExecutor(1, context) as worker,
    ):
        source, result = Path(folder, "input.csv"), Path(folder, "result.csv")
        worker.submit(write_input, source, 100 * LENGTH, "grouped").result()
        score(source, result)  # fills the compile cache
        print("| layout | rows | seconds | CPU seconds | peak GB | against |")
        print("|---|---|---|---|---|---|")
        for layout in arguments.layouts:
            first = 0.0
            for rows in sizes:
                worker.submit(write_input, source, rows, layout).result()
                runs, engine = [], []
                for _ in range(1 if first else arguments.repeats):
                    result.unlink()
                    runs.append(score(source, result))
                    if not first:
                        engine.append(worker.submit(engine_seconds, rows).result())
                seconds, cpu, _ = map(statistics.median, zip(*runs, strict=True))
                if first:
                    against = f"{seconds / first:.1f}x the time for {sizes[0]:,} rows"
                else:
                    worker.submit(check, source, result).result()
                    first, own = seconds, statistics.median(engine)
                    against = f"{seconds / own:.2f}x the engine's {own:.2f} s"
                peak = max(run[2] for run in runs)
                row = (
                    f"| {layout} | {rows:,} | {seconds:.1f} | {cpu:.1f} | {peak:.2f} | {against} |"
                )
                print(row, flush=True)


if __name__ == "__main__":
    main()
