import os
import re
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tsbatch
from tests.anomalies.machines import machine
from tsbatch.backends.cpu.host import INTEGER_BITS
from tsbatch.cli.session import Session
from tsbatch.tables.reader import read_files

SERVERS = "data/generated_servers.csv"


def assert_same_numbers(table, frame):
    assert list(table) == list(frame)
    assert_array_equal(table.select_dtypes("number"), frame.select_dtypes("number"))
    assert_array_equal(table.unique_id, frame.unique_id)


@pytest.mark.parametrize("engine", ["", "--mode static --slots 3", "--mode dynamic --threads 1"])
def test_forecast_gives_the_librarys_numbers(cli, engine):
    done = cli(f"forecast {SERVERS} --horizon 5 --level 99.5 --level 50 --mean {engine}")
    assert_same_numbers(done.table, tsbatch.forecast(pd.read_csv(SERVERS), 5, [50, 99.5], True))
    assert "frequency: h" in done.err


def test_score_writes_rows_and_a_summary(cli):
    done = cli(f"score {SERVERS} --summary summary.parquet --threshold 3 --season 24 -q")
    rows, options = pd.read_csv(SERVERS), {"threshold": 3, "season": 24}
    assert_same_numbers(done.table, tsbatch.score(rows, **options))
    summary = tsbatch.score(rows, summary=True, **options)
    assert_same_numbers(pd.read_parquet("summary.parquet"), summary)
    assert done.err == ""


def test_a_file_of_many_tables_gives_the_same_rows_in_the_same_order(cli, monkeypatch):
    pd.read_csv(SERVERS).sort_values("ds").to_csv("by-time.csv", index=False)
    lines = "score by-time.csv", "forecast by-time.csv --horizon 3"
    whole = [cli(line).out for line in lines]
    monkeypatch.setattr("tsbatch.cli.session.read_files", partial(read_files, max_rows=700))
    assert [cli(line).out for line in lines] == whole
    assert len(whole[0].splitlines()) == 2689


def test_backtest_prints_its_accuracy_beside_seasonal_naive(cli):
    done = cli(f"backtest {SERVERS} --horizon 24 --n-windows 2 --step-size 7")
    assert_same_numbers(done.table, tsbatch.backtest(pd.read_csv(SERVERS), 24, 2, 7))
    assert re.search(r"MASE +sMAPE +quantile loss +coverage 80 +coverage 95", done.err)
    assert re.search(r"seasonal naive( +[\d.]+){5}", done.err)


def test_compare_runs_the_three_modes_and_draws_the_slots(cli, monkeypatch):
    monkeypatch.setattr("tsbatch.cli.comparison._ARRIVAL_SECONDS", 0.02)
    lengths = dict(zip("abcdefghi", [1, 1, 1, 31, 5, 3, 7, 5, 7], strict=True))
    rows = [(name, step, step % 3) for name, length in lengths.items() for step in range(length)]
    pd.DataFrame(rows, columns=["unique_id", "ds", "y"]).to_csv("example.csv", index=False)
    done = cli("compare example.csv --slots 4 --plot slots.png")
    assert done.status == 0, done.err
    assert "none is swapped" not in done.out
    assert "none is swapped" in cli("compare example.csv --slots 9").out
    assert re.findall(r"(\w+) +[\d,]+ +(\d+) +\d+%", done.out) == [
        ("static", "45"),
        ("dynamic", "45"),
        ("continuous", "31"),
    ]
    assert len(re.findall(r"\w+ +[\d,]+\.\d +[\d,]+\.\d +\d+%", done.out)) == 3
    assert "Their results are equal." in done.out
    assert "slot 0  AEEEEEIIIIIII...." in done.out
    assert Path("slots.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("command", ["forecast --horizon 9", "score", "backtest --horizon 9"])
def test_plots_show_ids_as_text(cli, command):
    rows = pd.read_csv(SERVERS).replace({"requests": r"$\oops{$ <b>", "cpu": "東京"})
    empty = pd.DataFrame({"unique_id": ["empty"], "ds": rows.ds[0]})
    pd.concat([rows, empty]).to_csv("odd.csv", index=False)
    assert cli(f"{command} odd.csv -o out.csv --plot out.svg").status == 0
    picture = Path("out.svg").read_text()
    assert r"$\oops{$ &lt;b&gt;" in picture
    assert ("spike" in picture) == (command == "score")


@pytest.mark.parametrize("command", ["forecast --horizon 2", "score", "backtest --horizon 2"])
def test_ids_choose_the_series_of_a_plot_from_any_table(cli, command, monkeypatch):
    monkeypatch.setattr("tsbatch.cli.session.read_files", partial(read_files, max_rows=700))
    pd.read_csv(SERVERS).replace({"cpu": "cpu,0"}).to_csv("in.csv", index=False)
    assert cli(f"""{command} in.csv --plot out.svg --ids 'temperature,"cpu,0"'""").status == 0
    titles = re.findall(
        "<!-- (requests|latency|temperature|cpu,0) -->", Path("out.svg").read_text()
    )
    assert titles == ["temperature", "cpu,0"]


@pytest.mark.parametrize("total", [False, True])
def test_a_backtests_accuracy_is_what_evaluate_gives(cli, total):
    flags = f"--horizon 6 --by unique_id --accuracy errors.csv {'--total' * total}"
    tested = cli(f"backtest {SERVERS} {flags}").table
    expected = tsbatch.evaluate(tested, pd.read_csv(SERVERS), by="unique_id")
    pd.testing.assert_frame_equal(pd.read_csv("errors.csv"), expected, check_dtype=False)


def test_accuracy_for_each_cutoff(cli):
    days = pd.date_range("2025-01-01", periods=20)
    pd.DataFrame({"ds": days, "y": days.day % 3}).to_csv("in.csv", index=False)
    command = "backtest in.csv --horizon 2 --n-windows 1 --by"
    assert re.search(r"2025-01-18 +model +\d", cli(f"{command} cutoff").err)
    cli(f"{command} unique_id,cutoff --accuracy errors.csv")
    assert pd.read_csv("errors.csv").iloc[0, :3].tolist() == ["y", "2025-01-18", "model"]


def test_a_database_is_no_table(cli):
    tsbatch.Streams("state.db").close()
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE sales (ds, y)")
    assert "an SQLite database, not a table. Export" in cli("score shop.db").err
    assert "Give it as --state" in cli("score state.db").err


@pytest.mark.parametrize("scheme", ["postgresql", "jdbc:postgresql"])
def test_a_url_is_named_without_its_password(cli, scheme):
    said = cli(f"score {scheme}://me:secret@localhost/shop").err
    assert ("names a database" in said, "secret" in said) == (True, False)


def test_a_stream_of_steps_passes_what_looks_like_spreadsheet_dates(cli):
    for first in 29_998, 30_001:
        Path("in.csv").write_text(f"ds,y\n{first},1\n{first + 1},2\n{first + 2},3\n")
        assert cli("score in.csv --state state.db --strict").table.ds[0] == first


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast absent.csv --horizon 3", "absent.csv"),
        ("forecast --horizon 3", "INPUT"),
        ("forecast in.csv", "--horizon"),
        ("forecast in.csv --horizon 0", "horizon must be"),
        ("forecast in.csv --horizon 999999999", "Lower it"),
        ("forecast in.csv --horizon 3 --level 0.8", "percentage"),
        ("forecast in.csv --horizon 3 --strict", "little more than a guess"),
        ("forecast --horizon 3 --state absent.db", "no state file"),
        ("score in.csv --mode fast", "no mode 'fast'"),
        ("score in.csv --model in.csv", "not a tsbatch model"),
        ("score in.csv --plot out.gif", ".png"),
        ("score in.csv --ids y", "Add --plot"),
        ("score in.csv --plot out.png --ids z", "nothing to draw: 'z'"),
        ("backtest in.csv --horizon 1 --total --plot out.png", "without --total"),
        ("backtest in.csv --horizon 1 --by month", "by must be among"),
        ("score https://localhost/in.csv", "not a URL such as https://... Download it"),
        ("score absent.csv --state new.db", "absent.csv"),
        ("score in.csv --state new.db --summary absent/summary.csv", "Cannot write"),
        ("score in.csv --summary in.csv", "in.csv"),
        ("score in.csv --summary out.csv", "Two outputs"),
        ("score in.csv --summary absent/summary.csv", "Cannot write"),
        ("score in.csv --state in.csv", "in.csv"),
        ("score in.csv --state new.db --level 200", "percentage"),
        ("forecast in.csv --state new.db --horizon 0", "horizon must be"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_files_as_they_were(cli, line, message):
    files = {"in.csv": "ds,y\n1,5\n2,6\n", "out.csv": "earlier"}
    for name, text in files.items():
        Path(name).write_text(text)
    done = cli(f"{line} -o out.csv")
    assert done.status == 2
    assert message in done.err
    assert {name: Path(name).read_text() for name in set(os.listdir()) - {"data"}} == files  # noqa: PTH208


def test_ctrl_c_exits_with_1_and_writes_nothing(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Session, "_count", interrupt)
    assert cli(f"score {SERVERS} -o out.csv --plot out.png").status == 1
    assert list(Path().iterdir()) == [Path("data")]


@pytest.fixture
def halves(cli):
    rows = pd.read_csv(SERVERS)
    rows[rows.ds < "2026-03-20"].to_csv("old.csv", index=False)
    rows[rows.ds >= "2026-03-20"].to_csv("new.csv", index=False)
    assert cli("score old.csv --state state.db -o old-scores.csv").status == 0
    return rows


def test_state_carries_on_from_run_to_run(cli, halves):
    whole = tsbatch.score(halves)
    assert_same_numbers(
        cli("score new.csv --state state.db").table, whole[whole.ds >= "2026-03-20"]
    )
    assert_same_numbers(
        cli("forecast --horizon 3 --state state.db").table, tsbatch.forecast(halves, 3)
    )


def test_forecast_appends_its_input_first(cli, halves):
    done = cli("forecast new.csv --horizon 3 --state state.db --plot out.png")
    assert_same_numbers(done.table, tsbatch.forecast(halves, 3))
    assert cli("forecast --horizon 3 --state state.db").out == done.out


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_state_does_not_advance_unless_the_output_was_written(cli, halves):
    before = cli("forecast --horizon 3 --state state.db").out
    Path("full.csv").symlink_to("/dev/full")
    done = cli("score new.csv --state state.db -o out.csv --summary full.csv")
    assert (done.status, "No space left" in done.err) == (1, True)
    assert cli("forecast --horizon 3 --state state.db").out == before


def test_a_file_without_rows_is_no_error_for_streams(cli, halves):
    Path("quiet.csv").write_text("unique_id,ds,y\n")
    done = cli("score quiet.csv --state state.db --summary summary.parquet")
    assert (list(done.table), len(done.table)) == (list(tsbatch.score(halves)), 0)
    assert len(cli("forecast quiet.csv --state state.db --horizon 2").table) == 8


def test_later_files_are_read_as_the_first_ones_were(cli):
    Path("first").mkdir()
    for name in "ab":
        Path(f"first/{name}.csv").write_text("date,y\n30/01/2026,5\n31/01/2026,6\n")
    Path("b.csv").write_text("date,y\n01/02/2026,7\n")
    assert cli("score first --state state.db").status == 0
    assert cli("score b.csv --state state.db").table.iloc[0, :3].tolist() == ["b", "2026-02-01", 7]


@pytest.mark.skipif(16 not in INTEGER_BITS, reason="this processor has no int16")
def test_precision_reaches_the_engine(cli):
    exact, rounded = (
        cli(f"forecast data/earth.csv --horizon 6 --precision {each}").table.forecast
        for each in ("float32", "int16")
    )
    assert 0 < (rounded / exact - 1).abs().max() < 1e-3


def test_a_precision_that_cannot_run_is_named_plainly(cli):
    assert "Choose float32" in cli("score nowhere.csv --precision int4").err
    said = cli("forecast data/earth.csv --horizon 1 --precision int8 --backend torch").err
    assert "warning: Running in float32, since the torch backend has no int8." in said


@pytest.mark.parametrize("state", ["", "--state state.db"])
@pytest.mark.parametrize("joint", [False, True])
def test_score_writes_details_incidents_and_a_picture_as_the_library_finds_them(cli, state, joint):
    frame = machine(600).rename(columns={"load": "=load"})
    frame.loc[500:520, "=load"] += 200
    frame.to_csv("machine.csv", index=False)
    flags = f"--details --incidents found.csv --plot found.svg {state} {'--joint' * joint}"
    scores = cli(f"score machine.csv {flags}").table
    expected = tsbatch.incidents(frame, joint=joint)
    own = tsbatch.score(frame, details=True, joint=joint)
    assert list(scores) == list(own)
    np.testing.assert_allclose(scores.severity, own.severity, rtol=1e-4)
    found = pd.read_csv("found.csv", parse_dates=["start"])
    assert list(found) == list(expected)
    assert (found.start.tolist(), len(found) > 0) == (expected.start.tolist(), True)
    assert found["blame" if joint else "unique_id"].str.startswith("'=load").any()
    assert expected.reason[expected.peak.idxmax()] in Path("found.svg").read_text()
