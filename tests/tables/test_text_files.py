"""An ordinary file gives the same series as a clean one, and a faulty one names its line."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.tables.reading import Read
from tsbatch.errors import InputError
from tsbatch.tables.formats import lines

CLEAN = """id,date,value
Zoë,2024-01-30,1234.5
Zoë,2024-01-31,-2.25
Zoë,2024-02-01,
007,2024-01-30,3
007,2024-01-31,4
"""
SERIES = {"Zoë": [1234.5, -2.25, None], "007": [3, 4]}
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
RECORDS = [
    {"id": i, "date": d, "value": float(v) if v.strip() else None}
    for i, d, v in (row.split(",") for row in ROWS)
]

FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands apostrophes": CLEAN.replace("1234", "1'234"),
    "brackets": CLEAN.replace("-2.25", "(2.25)"),
    "trailing minus": CLEAN.replace("-2.25", "2.25-"),
    "typographic minus": CLEAN.replace("-2.25", "\u22122.25"),
    "full-width digits": CLEAN.replace(",3\n", ",\uff13\n"),
    "missing words": CLEAN.replace(",\n", ", N/A\n"),
    "short row": CLEAN.replace(",\n", "\n"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "utf-16 little-endian without bom": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "nul padding": CLEAN.replace("007", "007\0\0\0\0\0").replace("ë", "ë\0") + "\0",
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("ë", "e\u0308", 1),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + row.replace(",", '", "') + '"\n' for row in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n") + ",,,\n,,,\n",
    "blank rows": "\n" + HEADER + "\n" + ROWS[0] + "  \n,,\n" + "".join(ROWS[1:]) + "\n\n",
    "title": "Report, 2024\nExported,2024-03-01\n\n" + CLEAN,
    "title and decimal commas": "Report, 2024\n\n" + EUROPEAN,
    "comments": "# from, the, historian\n" + HEADER + ROWS[0] + "# pause\n" + "".join(ROWS[1:]),
    "separator hint": "sep=;\n" + EUROPEAN,
    "group names": "Details,,Values\n" + CLEAN,
    "units": HEADER + ",,kWh\n" + BODY,
    "total": CLEAN + "Total,,1239.25\n",
    "footnotes": CLEAN + "\nSource: the historian\n(5 rows)\n",
    "joined files": HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]),
    "no header": BODY,
    "capitals": HEADER.upper() + BODY,
    "row numbers": "".join(f"{n if n >= 0 else ''},{r}" for n, r in enumerate([HEADER, *ROWS], -1)),
    "newest first": HEADER + "".join(reversed(ROWS)),
    "json lines": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "json lines without nulls": "\n\n".join(
        json.dumps({k: v for k, v in record.items() if v is not None}) for record in RECORDS
    ),
    "json lines without a last line end": "\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=2),
}


@pytest.fixture(params=[1 << 20, 23], ids=["whole", "in tiny blocks"])
def blocks(request, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", request.param)


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms(form, blocks):
    read = Read(FORMS[form])
    assert read.series == SERIES
    assert sorted(read.next_times()) == ["2024-02-01", "2024-02-02"]


def long_file(last_line):
    rows = "".join(f"a,{2000 + row // 12}-{row % 12 + 1}-01,{row}\n" for row in range(150))
    return f"Title\n\nid,date,value\n{rows}\n{last_line}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b,2024-01-01,about 3", "line 155: 'about 3' in column 'value' is not a number"),
        ("b,2024-01-01,ERROR", "line 155: 'ERROR'"),
        ("b,2024-01-01,-inf", "line 155: '-inf' .* infinite"),
        ("b,2024-01-01,1e999", "line 155: '1e999' .* infinite"),
        ("b,2024-02-30,1", "line 155: cannot read '2024-02-30'"),
        ("b,,1", "line 155: there is no time"),
        ("b,2024-01-01,1,5", "line 155 has 4 fields"),
        ('b,2024-01-01,"1\nb,2024-01-02,2', "line 155: a quote is not closed"),
        ('"b\nc",2024-01-01,1\nb,2024-01-01,q', "line 157: 'q'"),
        ("b,2024-01-01 00:00+01:00,1", "line 155: .*(UTC offset|zone)"),
    ],
)
def test_a_fault_is_reported_with_its_line(line, message, blocks):
    with pytest.raises(InputError, match=message):
        Read(long_file(line))


def test_a_quoted_line_break_may_span_blocks(blocks):
    assert Read(long_file('"' + "b\n" * 30 + 'c",2024-01-01,1')).series["b\n" * 30 + "c"] == [1]


NOTE = "first, of; all\n\n# second\n" + 'a "third", 3\n' * 5


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_every_row_may_take_several_lines(separator, ending, blocks):
    file = io.StringIO()
    rows = [["a\nb", 2000 + row, row, NOTE] for row in range(40)]
    header = ["id", "year", "load\n(kW)", "note\n(free text)"]
    csv.writer(file, delimiter=separator, lineterminator="\n").writerows([header, *rows])
    text = file.getvalue()
    read = Read(text.replace("\n", ending))
    assert (read.series, read.warnings) == ({"a\nb": list(range(40))}, [])
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1}: 'q'"):
        Read(text + separator.join(["c", "2000", "q", "\n"]))


def test_an_inch_mark_does_not_close_the_quote_at_a_blocks_end(monkeypatch):
    start = "ds,y,note\n" + "".join(f"{row},1,\n" for row in range(200)) + '200,1,12"\n201,1,"a\n'
    monkeypatch.setattr(lines, "BLOCK_BYTES", len(start))
    assert Read(start + '7,8,b"\n202,1,\n').series == {"y": [1] * 203}


@pytest.mark.parametrize(("opening", "closing"), [('"', '"'), ('"big', 'pipe 12"')])
def test_stray_quotes_that_join_rows_are_named(opening, closing, blocks):
    notes = ["ok", opening, "ok", closing, "ok"]
    text = "ds,y,note\n" + "".join(f"{row},1,{note}\n" for row, note in enumerate(notes))
    assert Read(text).warned("lines 3 to 5 look like rows")


@pytest.mark.parametrize("line", [1, 2, 150])
@pytest.mark.parametrize("count", [200, 30_000])
def test_a_quote_that_never_closes_is_named(line, count):
    rows = ["ds,y,note", *(f"{row},1,ok" for row in range(count))]
    rows[line - 1] = ',"'.join(rows[line - 1].rsplit(",", 1))
    with pytest.raises(InputError, match=f"line {line}: a quote is not closed"):
        Read("\n".join(rows))


def test_ids_are_text():
    ids = ["007", "07", "7", "NA", "null", "1e3", "#1", '12" pizza', "Total"]
    read = Read("id,ds,y\n" + "".join(f"{i},2024-01-0{day},1\n" for i in ids for day in (1, 2)))
    assert (list(read.series), read.warnings) == (ids, [])
    assert list(Read('{"id": 7, "y": 1}\n{"id": "07", "y": 2}').series) == ["7", "07"]


def test_doubtful_ids_are_named():
    assert Read("id,ds,y\nnorth,1,1\nnorth,2,1\nNorth,3,1\n").warned("'north', 'North'")
    assert Read("id,ds,y\na,1,1\n,2,1\nb,1,1\n").warned("no id")


def test_a_decimal_mark_that_nothing_settles_is_asked_for():
    text = "t;y\n1;1.234\n2;987\n"
    with pytest.raises(InputError, match=r"line 2: .*'1.234'.* Set decimal"):
        Read(text)
    assert Read(text, decimal=",").series == {"y": [1234, 987]}
    assert Read(text.replace(";", ",")).series == {"y": [1.234, 987]}
    assert Read("t;a;b\n1;1.234;0,5\n2;987;1\n").series["a"] == [1234, 987]


def test_the_last_line_can_settle_the_decimal_mark(blocks):
    rows = "".join(f"{row};1.234\n" for row in range(300))
    assert Read(f"t;y\n{rows}300;2,5\n").series["y"] == [1234] * 300 + [2.5]


def test_symbols_must_agree():
    assert Read('t,y\n1,"$1,200.50"\n2,-$3\n3,0\n').series == {"y": [1200.5, -3, 0]}
    with pytest.raises(InputError, match="line 3"):
        Read("t,y\n1,5%\n2,0.05\n")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("flow\n1,5\n2,25\n3\n", [1.5, 2.25, 3]),
        ("1.5\n2\n3\n", [1.5, 2, 3]),
        ("y\n1\n\n3\n\n\n", [1, None, 3]),
        ("y\nNA\n1\n2\n", [None, 1, 2]),
    ],
)
def test_a_single_column(text, values):
    assert list(Read(text).series.values()) == [values]


def test_code_pages():
    text = "id,y\nМосква,1\nМосква,2\n".encode("cp1251")  # noqa: RUF001
    assert Read(text).warned("set encoding")
    assert list(Read(text, encoding="cp1251").series) == ["Москва"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["€", "£5", "½", "ÀÉÎ", "ÉCOLE", "“x”"])
def test_tiny_files_with_ids_unlike_prose(name, encoding):
    read = Read(f"id,y\n{name},1\n{name},2\n".encode(encoding))
    assert read.series == {name: [1, 2]}
    assert read.warned("cp1252") == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("shift", range(7))
def test_wide_text_whose_head_ends_within_a_character(shift, encoding):
    text = f"id{' ' * shift},y\n" + "😀Ø,10\n" * 2000
    assert Read(text.encode(encoding)).series == {"😀Ø": [10] * 2000}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("header", ["BMI", "MZ", "ID3"])
def test_a_header_like_the_signature_of_a_binary_file(header, encoding):
    assert Read(f"{header},id\n1,Zoë\n2,Zoë\n".encode(encoding)).series == {"Zoë": [1, 2]}


@pytest.mark.parametrize("control", ["\x01", "\x02", "\x1a", "\x1f"])
def test_cp1252_with_control_characters_in_its_fields(control):
    name = f"É{control}£"
    assert Read(f"id,y\n{name},1\n{name},2\n".encode("cp1252")).series == {name: [1, 2]}


def test_a_first_accent_after_many_lines(blocks):
    read = Read(long_file("Zoë,2024-01-01,1").encode("cp1252"))
    assert read.series["Zoë"] == [1]
    assert read.warned("is not UTF-8, so it was read as Western European (cp1252)")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"id,y\na,1\n\x81,2\n", "is not Windows-1252 text.*set encoding"),
        (CLEAN.encode("utf-16")[:-1], "is not utf-16 text.*truncated"),
    ],
)
def test_text_that_no_encoding_fits(data, message):
    with pytest.raises(InputError, match=message):
        Read(data)


@pytest.mark.parametrize(
    "text", ["", "\n\n", "id,ds,y\n", "id,ds,y\n,,\n", b"\x89PNG\r\n\x1a\n\0\x8d"]
)
def test_nothing_to_read(text):
    with pytest.raises(InputError):
        Read(text)


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("table.csv", data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, bz2.compress, lzma.compress, zipped, lambda d: pa.compress(d, "zstd", True)],
)
def test_compressed_files_whatever_their_name(pack, tmp_path):
    path, packed = tmp_path / "table", pack(CLEAN.encode())
    path.write_bytes(packed)
    assert Read([path]).series == SERIES
    with pytest.raises(InputError, match="plain CSV"):
        Read(packed)
    path.write_bytes(packed[:-12])
    with pytest.raises(InputError, match="Cannot read"):
        Read([path])


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert Read(["-"]).series == SERIES


def test_files_without_ids_are_named_series_and_files_with_ids_are_parts(tmp_path):
    (tmp_path / "a.csv").write_text("time,value\n13/01/2024,1\n14/01/2024,2\n")
    (tmp_path / "b.TSV.gz").write_bytes(gzip.compress(b"Value\tTime\n3,5\t01/02/2024\n"))
    (tmp_path / "notes.md").write_text("no table")
    read = Read([tmp_path])
    assert read.series == {"a": [1, 2], "b": [3.5]}
    assert read.following() == ["unique_id,time", "a,2024-01-15", "b,2024-02-02"]
    (tmp_path / "a.csv").write_text(HEADER + "".join(ROWS[:2]))
    (tmp_path / "b.TSV.gz").write_text(HEADER + "".join(ROWS[2:]))
    assert Read([tmp_path]).series == SERIES
    (tmp_path / "c.csv").write_text("id,date,other\na,2024-01-01,1\n")
    with pytest.raises(InputError, match=r"c\.csv has no column 'value'"):
        Read([tmp_path])
    with pytest.raises(InputError, match="No such file"):
        Read([tmp_path / "absent.csv"])


def test_a_partitioned_parquet_folder(tmp_path):
    table = pa.table({"store": ["a/b", "a/b", "c"], "ds": [1, 2, 1], "y": [1.0, 2, 3]})
    pa.parquet.write_to_dataset(table, tmp_path, partition_cols=["store"])
    assert Read([tmp_path]).series == {"a/b": [1, 2], "c": [3]}


@pytest.mark.parametrize("ids", [["b", "a"], [b"b", b"a"], ["x" * 300 + "b", "x" * 300 + "a"]])
@pytest.mark.parametrize("use_dictionary", [True, False])
def test_parquet_ids_over_several_row_groups(ids, use_dictionary, tmp_path):
    table = pa.table({"who": np.repeat(ids, 4), "ds": [1, 2, 3, 4] * 2, "y": range(8)})
    path = tmp_path / "table.parquet"
    pa.parquet.write_table(table, path, row_group_size=3, use_dictionary=use_dictionary)
    read = Read([path], id_col="who" if isinstance(ids[0], bytes) else None)
    assert read.series == {ids[0]: [0, 1, 2, 3], ids[1]: [4, 5, 6, 7]}
    assert read.table.labels.type == table["who"].type


def test_a_workbook_with_notes_a_title_and_a_failed_formula(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in ([], [None, "Sales"], [None, "id", "date", "value"]):
        sheet.append(row)
    for record in RECORDS:
        value = record["value"] or "#DIV/0!"
        sheet.append([None, record["id"], datetime.fromisoformat(record["date"]), value])
    book.save(path := tmp_path / "book.xlsx")
    read = Read([path])
    assert (read.series, read.warned("#DIV/0! in cell D6")) == (SERIES, True)
    with pytest.raises(InputError, match="It has 'Sheet', 'Data'"):
        Read([path], sheet="data 2")
    sheet["D5"] = "n.b."
    book.save(path)
    with pytest.raises(InputError, match=r"sheet 'Data', row 5: 'n\.b\.'"):
        Read([path])
