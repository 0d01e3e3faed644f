"""A small file takes little memory, or is refused with the limit that it passes."""

import bz2
import gzip
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's data")

CAPPED = """
import resource, sys
from pathlib import Path
import numpy as np, pandas as pd, pyarrow as pa
from tests.tables.reading import Read, as_text
from tsbatch.errors import InputError
from tsbatch.tables.options import Requirements

pa.set_memory_pool(pa.system_memory_pool())  # the others reserve far more than they use
pa.set_cpu_count(2)
used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + (800 << 20),) * 2)
for source in sys.argv[2:]:
    try:
        data = eval(source) if source.startswith("pd.") else [Path(source)]
        table = Read(data, Requirements(forecast=sys.argv[1] == "forecast")).table
        result = table.per_future_step(2, {}) if sys.argv[1] == "forecast" else table.per_row({})
        print("rows:", as_text(result).count("\\n") - 1)
    except InputError as error:
        print(error)
"""
MB = 1 << 20
ROWS = 400_000


def outcomes(*sources, operation="forecast"):
    """What came of reading each, in a process that has 800 MB to spare."""
    command = [sys.executable, "-c", CAPPED, operation, *map(str, sources)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.splitlines()


def workbook(path, stray, sheet=0):
    book = openpyxl.Workbook()
    for row in [["ds", "y"], *([at, 5] for at in range(20))]:
        book.active.append(row)
    book.create_sheet("Other")
    book.worksheets[sheet][stray] = "x"
    book.save(path)
    return path


def test_a_stray_cell_far_from_the_table(tmp_path):
    cells = ["Z1048576", "XFD1048576", "XFD5000"]
    paths = [workbook(tmp_path / f"{cell}.xlsx", cell) for cell in cells]
    elsewhere = workbook(tmp_path / "elsewhere.xlsx", "XFD1048576", sheet=1)
    *refusals, read = outcomes(*paths, elsewhere)
    for cell, refusal in zip(cells, refusals, strict=True):
        assert "limit is 2,000,000 cells" in refusal
        assert cell in refusal.split("farthest")[1]
    assert read == "rows: 2"


def test_a_workbook_that_unpacks_to_far_more(tmp_path):
    path = workbook(tmp_path / "book.xlsx", "C1")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet9.xml", b" " * (64 * MB))
    assert "limit of 16 MB plus 100 times" in outcomes(path)[0]


def test_one_huge_line(tmp_path):
    packers = [gzip.compress, bz2.compress, lzma.compress, lambda d: pa.compress(d, "zstd", True)]
    paths = []
    for start in (b"", b"ds,y\n1,2\n", b'[{"y": 1', b'{"y": 1}\n{"y": 1'):
        for pack in packers:  # all four formats may be joined end to end
            paths.append(tmp_path / str(len(paths)))
            paths[-1].write_bytes(pack(start) + pack(b"1" * MB) * 2000)
    with (plain := tmp_path / "plain.csv").open("wb") as file:
        file.write(b"ds,y\n")
        file.truncate(2000 * MB)
    refusals = outcomes(*paths, plain)
    assert [line for line in refusals if "MB for a line" not in line] == []
    assert "line 3 passes the limit of 16 MB" in refusals[4]


def test_text_that_would_make_a_huge_table(tmp_path):
    header = ",".join(f"c{at}" for at in range(2000)) + "\n" + "1," * 1999 + "1\n"
    cases = {
        "limit is 200,000": "1," * (4 * MB),
        "Remove the empty rows": header + "\n" * MB,
        "the same keys": "".join(f'{{"k{at}": 1}}\n' for at in range(50_000)),
        "plus 100 times its size": "[\n" + '{"y": 1},\n' * (5 * MB),
    }
    paths = [tmp_path / f"{at}.gz" for at in range(len(cases))]
    for path, text in zip(paths, cases.values(), strict=True):
        path.write_bytes(gzip.compress(text.encode()))
    for limit, refusal in zip(cases, outcomes(*paths), strict=True):
        assert limit in refusal


def parquet(folder, column, length):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(ROWS, np.int32), ["x" * length])
    table = pa.table({column: repeated, "ds": np.arange(ROWS), "y": np.ones(ROWS)})
    path = folder / f"{column}{length}.parquet"
    pa.parquet.write_table(table, path, store_schema=False, dictionary_pagesize_limit=8 * MB)
    return path


def frame(folder, column, length):
    repeated = f"pd.Categorical.from_codes(np.zeros({ROWS}, int), ['x' * {length}])"
    return f"pd.DataFrame(dict({column}={repeated}, ds=range({ROWS}), y=1.0))"


@pytest.mark.parametrize("make", [parquet, frame])
def test_a_long_text_repeated_from_a_dictionary(make, tmp_path):
    huge, long, note = (
        make(tmp_path, *given) for given in [("id", MB), ("id", 4000), ("note", MB)]
    )
    refusal, *read = outcomes(huge, long, note)
    assert "has 1,048,576 bytes. The limit is 4,096" in refusal
    assert read == ["rows: 2"] * 2
    refusal, read = outcomes(long, note, operation="score")
    assert "limit of 128 MB plus 256 bytes a row" in refusal
    assert read == f"rows: {ROWS}"
