"""JSON in the shapes that programs write it."""

import json

import pandas as pd
import pytest

from tests.tables.reading import Read
from tsbatch.errors import InputError

DATES = ["2024-01-01", "2024-01-02", "2024-01-03"]
A, B = [1.5, None, 3], [4, 5, 6]
RECORDS = [{"date": date, "a": a, "b": b} for date, a, b in zip(DATES, A, B, strict=True)]
FRAME = pd.DataFrame({"a": A, "b": B}, pd.to_datetime(DATES).rename("date"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        {"count": 3, "errors": [], "tags": ["x"], "meta": {"unit": "Wh"}, "rows": RECORDS},
        {"reply": {"energy": {"unit": "Wh", "values": RECORDS}}},
        {"date": DATES, "a": A, "b": B},
        {"range": "A:C", "values": [["date", "a", "b"], *(list(r.values()) for r in RECORDS)]},
        {"latitude": 52.5, "units": {"a": "C"}, "daily": {"time": DATES, "a": A, "b": B}},
        {"columns": ["date", "a", "b"], "data": [list(row.values()) for row in RECORDS]},
        {
            "about": {"zone": "UTC"},
            "days": {r["date"]: {"a": r["a"], "b": r["b"]} for r in RECORDS},
        },
    ],
    ids=lambda document: ",".join(document),
)
def test_the_one_table_in_a_document(document, indent):
    read = Read(json.dumps(document, indent=indent))
    assert (read.series, read.warnings) == ({"a": A, "b": B}, [])
    assert read.next_times() == ["2024-01-04"] * 2


def test_indented_records_that_follow_one_another():
    assert Read("\n".join(json.dumps(r, indent=1) for r in RECORDS)).series == {"a": A, "b": B}


@pytest.mark.filterwarnings("ignore:.*epoch")
@pytest.mark.parametrize("dates", ["iso", "epoch"])
@pytest.mark.parametrize("orient", ["split", "index", "columns", "table"])
@pytest.mark.parametrize(
    "data", [FRAME, FRAME.reset_index(), FRAME.b], ids=["index", "flat", "one"]
)
def test_what_pandas_writes(data, orient, dates):
    dates = "iso" if orient == "table" else dates
    read = Read(data.to_json(orient=orient, date_format=dates))
    assert list(read.series.values()) == ([A, B] if data.ndim == 2 else [B])
    assert read.next_times()[0] == {"iso": "2024-01-04", "epoch": "1704326400000"}[dates]


def test_arrays_without_names():
    assert list(Read("[[4, 9], [7, 5], [1.5, null]]").series.values()) == [
        [4, 7, 1.5],
        [9, 5, None],
    ]
    assert Read("[4, 5, 6]").series == {"y": B}
    assert Read("[t],[y]\n1,4\n2,5\n3,6\n").series == {"[y]": B}


def lines(records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    ("text", "path"),
    [
        (json.dumps({"north": RECORDS, "south": RECORDS}), "'.north', '.south'"),
        (json.dumps({"date": DATES, "y": [1, 2]}), "'.date', '.y'"),
        (json.dumps({"date": DATES, "by": {"a": A}}), "'.', '.by'"),
        (json.dumps({"series": [{"id": 7, "points": RECORDS}]}), "'.series[].points'"),
        (json.dumps([{"target": "cpu", "datapoints": [[2, 1704067200]]}]), "'.[].datapoints'"),
        (json.dumps([{"ts": 1, "cpu": {"user": 2}}]), "'.[].cpu'"),
        (lines({"date": date, "n": 1, "value": {"kw": 2}} for date in DATES), "'.value'"),
    ],
    ids=lambda value: value[:30],
)
def test_other_nesting_is_refused_with_its_path(text, path):
    with pytest.raises(InputError, match="is nested") as refusal:
        Read(text)
    assert path in str(refusal.value)


def test_a_nested_field_beside_the_values_is_left_alone():
    text = lines({"ds": date, "kw": 1, "place": {"lat": 52.5}} for date in DATES)
    assert Read(text).warned("nested field '.place'")
    assert Read(text, target_col="kw", strict=True).series == {"kw": [1, 1, 1]}
    assert Read(text.replace("kw", "y"), strict=True).series == {"y": [1, 1, 1]}


@pytest.mark.parametrize("depth", [500, 990, 200_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
@pytest.mark.parametrize("around", ["%s", '{"y": 1}\n{"y": %s}'])
def test_deep_nesting_is_not_called_invalid(around, opening, closing, depth):
    with pytest.raises(InputError) as refusal:
        Read(around % (opening * depth + "1" + closing * depth))
    assert "not valid" not in str(refusal.value)


def test_invalid_json_is_reported_with_its_line():
    with pytest.raises(InputError, match="line 3 is not valid JSON"):
        Read('{\n "y": [1, 2],\n "z": oops\n}')
    with pytest.raises(InputError, match="line 3 is not valid JSON"):
        Read('{"y": 1}\n{"y": 2}\n{"y": 3\n')


def test_long_whole_numbers_in_later_lines_keep_their_digits():
    ids = [7, 2**53 + 1]
    assert list(Read(lines({"id": i, "y": 1} for i in ids * 2)).series) == list(map(str, ids))


def reply(result, kind="matrix", **more):
    return json.dumps({"status": "success", "data": {"resultType": kind, "result": result}, **more})


def test_a_prometheus_range_reply():
    labels = [{"job": "a", "__name__": "up", "dc": 'x"y'}, {"__name__": "up"}, {"job": "a"}, {}]
    values = [[1740000000.781 + 15 * at, text] for at, text in enumerate(["1.234", "NaN", "3"])]
    read = Read(reply([{"metric": each, "values": values} for each in labels], warnings=["part"]))
    names = ['up{dc="x\\"y", job="a"}', "up", '{job="a"}', "{}"]
    assert read.series == {name: [1.234, None, 3] for name in names}
    assert set(read.next_times()) == {"2025-02-19 21:20:45.781+00:00"}
    assert read.warned("Prometheus warned 'part'")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"status": "error", "errorType": "bad_data", "error": "parse error"}', "'parse error'"),
        (reply([{"metric": {}, "value": [1, "2"]}], "vector"), "'vector'.*query_range"),
        (reply([]), "no rows"),
        (reply([{"metric": {}, "histograms": []}]), "histograms"),
        (reply([{"metric": {}, "values": [1, 2]}]), "pairs of a time and a value"),
        (reply([{"metric": {}, "values": [[1, "1"], [2, "+Inf"]]}]), "sample 2: .* infinite"),
    ],
    ids=lambda value: value[-30:],
)
def test_other_prometheus_replies(text, message):
    with pytest.raises(InputError, match=message):
        Read(text)


def test_a_date_in_a_nested_field_is_not_passed_over_in_silence():
    read = Read(lines({"created": {"$date": date}, "value": 1} for date in DATES))
    assert read.warned("'created' holds no dates that could be read")


def test_rows_without_columns_hold_no_value():
    assert Read(json.dumps({"columns": [], "data": [[]]}, indent=1)).warned("no usable value")
