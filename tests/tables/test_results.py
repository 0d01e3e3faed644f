"""Result tables, and the files that they are written to."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.tables.reading import Read, as_text
from tsbatch.errors import InputError, Notices
from tsbatch.tables.formats import lines
from tsbatch.tables.options import TableOptions
from tsbatch.tables.reader import read_files
from tsbatch.tables.write import reorder, writer
from tsbatch.tables.write.writer import ResultWriter

REPEATS = "id,ds,v\na,4,1\nb,1,2\na,1,3\na,2,\na,2,4\na,2,6\nb,2,7\n"


def test_rows_that_share_a_step_share_its_results_but_not_its_alarm():
    table = Read(REPEATS).table
    result = table.per_row({"expected": table.panel.values, "anomaly": np.ones(6, bool)})
    assert result.to_pydict() == {
        "id": list("abaaaab"),
        "ds": [4, 1, 1, 2, 2, 2, 2],
        "v": [1, 2, 3, None, 4, 6, 7],
        "expected": [1, 2, 3, 5, 5, 5, 7],
        "anomaly": [True, True, True, False, True, False, True],
    }


def test_a_row_that_was_left_out_is_kept_without_results():
    table = Read("ds,y\n" + "".join(f"{t},1\n" for t in (99_999, *range(9)))).table
    result = table.per_row({"expected": np.ones(9), "anomaly": np.ones(9, bool)})
    assert result.to_pylist()[0] == {
        "unique_id": "y",
        "ds": 99_999,
        "y": 1,
        "expected": None,
        "anomaly": False,
    }


def test_rows_for_series_and_windows():
    table = Read(REPEATS).table
    summary = table.per_series({"max_score_at": np.array([3, -1])})
    assert summary.to_pydict() == {"id": ["a", "b"], "max_score_at": [4, None]}
    assert table.per_last_step({}).to_pydict() == {"id": ["a", "b"], "ds": [4, 2]}
    windows = table.per_window(np.array([0, 0]), np.array([1, 2]), 2, {})
    assert as_text(windows).split() == [
        "id,ds,cutoff,v",
        "a,2,1,5.0",
        "a,3,1,",
        "a,3,2,",
        "a,4,2,1.0",
    ]


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(reorder, "BUCKET_ROWS", 170)
    monkeypatch.setattr(writer, "_SLICE_FIELDS", 200)


def panel_frame():
    rng = np.random.default_rng(0)
    pieces = [
        pd.DataFrame({"id": f"s{at}", "ds": pd.date_range("2024-01-01", periods=n, freq=freq)})
        for at, (n, freq) in enumerate(
            zip(rng.integers(2, 90, 30), ["h", "D", "MS"] * 10, strict=True)
        )
    ]
    frame = pd.concat(pieces, ignore_index=True)
    return frame.assign(a=rng.normal(size=len(frame)), b=1e9 + np.arange(len(frame)))


def running_totals(path, target, max_rows):
    sizes = []
    with ResultWriter(target) as out:
        for table in read_files([path], TableOptions(), max_rows=max_rows):
            pieces = np.split(table.panel.values, table.panel.offsets[1:-1])
            totals = np.concatenate([np.cumsum(piece) for piece in pieces])
            out.write(table.per_row({"total": totals}), table.positions)
            sizes.append(len(table.positions))
    return sizes


@pytest.mark.parametrize("order", ["grouped", "interleaved", "shuffled"])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "tsv.gz"])
def test_a_file_larger_than_memory_comes_out_whole_and_in_order(
    order, suffix, tmp_path, little_memory
):
    frame = panel_frame()
    orders = {
        "interleaved": frame.sort_values("ds"),
        "shuffled": frame.sample(frac=1, random_state=0),
    }
    frame = orders.get(order, frame)
    frame.to_csv(source := tmp_path / "in.csv", index=False)
    sizes = running_totals(source, target := tmp_path / f"out.{suffix}", max_rows=200)
    assert len(sizes) > 10
    assert max(sizes) <= 200
    if suffix == "parquet":
        result = pd.read_parquet(target)
    elif suffix == "jsonl":
        result = pd.DataFrame(map(json.loads, target.read_text().splitlines()))
    else:
        result = pd.read_csv(target, sep="," if suffix == "csv" else "\t", dtype=str)
        result = result.assign(y=result.y.map(float), total=result.total.map(float))
    expected = frame.melt(["id", "ds"], value_name="y")
    totals = (
        expected.sort_values("ds")
        .groupby(["id", "variable"])
        .y.transform(lambda y: y.to_numpy().cumsum())
    )
    assert result.unique_id.tolist() == (expected.id + "/" + expected.variable).tolist()
    assert pd.to_datetime(result.ds).tolist() == expected.ds.tolist()
    assert result.y.tolist() == expected.y.tolist()
    assert result.total.tolist() == totals.sort_index().tolist()


def test_gaps_count_towards_a_tables_size_and_warnings_come_once():
    text = "id,ds,y\n" + "".join(f"s{i},{t},1\n" for i in range(8) for t in (0, 1, 1, 2, 99))
    warnings, progress = [], []
    tables = read_files(
        [text.encode()],
        TableOptions(),
        notices=Notices(warnings.append),
        on_progress=lambda *report: progress.append(report),
        max_rows=100,
    )
    assert [len(table.panel.values) for table in tables] == [200] * 4
    assert [warning.split(":")[0][:13] for warning in warnings] == ["8 rows repeat"]
    assert progress[1:] == [("series", done, 40) for done in range(0, 41, 10)]


def test_formulas_are_escaped_in_csv_only():
    ids = ["=1+1", "+cmd", "-2+3", "@a", "\t=1", "-1", "+1.5", "a;=1", 'say "hi",\nthen']
    result, warnings = pa.table({"=id": ids}), []
    escaped = pd.read_csv(io.StringIO(as_text(result, notices=Notices(warnings.append))), dtype=str)
    assert escaped["'=id"].tolist() == [f"'{i}" for i in ids[:5]] + ids[5:]
    assert len(warnings) == 1
    plain = pd.read_csv(io.StringIO(as_text(result, escape_formulas=False)), dtype=str)
    assert plain["=id"].tolist() == ids
    assert [json.loads(line)["=id"] for line in as_text(result, format="jsonl").splitlines()] == ids


@pytest.mark.parametrize(
    ("odd", "field"), [("-a", "'-a"), (" =1", "' =1"), ("a,b", '"a,b"'), ("", "")]
)
def test_one_odd_id_among_plain_ones(odd, field):
    result = pa.table({"id": ["skipped", "a-1", odd, "b=2"], "n": [0, 1, 2, 3]}).slice(1)
    assert as_text(result).splitlines() == ["id,n", "a-1,1", f"{field},2", "b=2,3"]


def test_floats_keep_their_bits():
    values = [0.1 + 0.2, 1e9 + 1e-6, 1e20, 1e-20, 5e-324, -0.0, None]
    result = pa.table({"a": values, "n": 7 * [1], "b": values, "c": values})
    for line, value in zip(as_text(result).splitlines()[1:], values, strict=True):
        assert [float(field) if field else None for field in line.split(",")] == [
            value,
            1,
            value,
            value,
        ]
    assert [
        json.loads(line)["c"] for line in as_text(result, format="jsonl").splitlines()
    ] == values


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failure_leaves_the_earlier_file(name, failure, tmp_path, little_memory):
    (target := tmp_path / name).write_text("earlier")

    def write_and_fail():
        with ResultWriter(target) as out:
            out.write(pa.table({"a": np.arange(5000)}))
            raise failure

    with pytest.raises(failure):
        write_and_fail()
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "earlier")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_full_disk_is_noticed_though_another_thread_writes(format, little_memory):
    with pytest.raises(OSError, match="space"), ResultWriter(Path("/dev/full"), format) as out:
        out.write(pa.table({"a": np.arange(50_000)}))


def test_the_input_is_never_overwritten(tmp_path, monkeypatch):
    (source := tmp_path / "in.csv").write_text("y\n1\n")
    (link := tmp_path / "link.csv").symlink_to(source)
    with source.open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        for target, given in ((source, source), (link, source), (source, tmp_path), (source, "-")):
            with pytest.raises(InputError, match="part of the input"):
                ResultWriter(target, inputs=[given])


def test_a_format_that_cannot_be_written_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match=r"Use \.csv"):
        ResultWriter(tmp_path / "out.xlsx")
