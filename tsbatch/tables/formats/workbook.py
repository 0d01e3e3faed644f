"""Spreadsheets. Their values become text, so that they are read as a CSV export would be."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from tsbatch.errors import InputError, Notices
from tsbatch.tables.formats.fields import text_batch
from tsbatch.tables.formats.footer import without_footer
from tsbatch.tables.formats.header import HEAD_ROWS, find_header
from tsbatch.tables.formats.xlsx import check_archive, check_extent, failed_formula, sheet_xml
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.numbers import looks_like_number
from tsbatch.tables.source import Batch, listed, quoted


class _Sheet(NamedTuple):
    name: str
    rows: list[list[str]]
    merged: list[Any]
    failed_formula: str | None


def workbook_batches(
    path: Path, name: str, options: TableOptions, notices: Notices
) -> Iterator[Batch]:
    sheet, rows, merged, failure = _read_sheet(path, name, options.sheet, notices)
    where = f"{name}, sheet {quoted(sheet)}"
    if failure:
        notices.warn(
            f"{name} has failed formulas, such as {failure}. Such cells were taken as missing "
            "values."
        )
    blank = next((at for at, row in enumerate(rows) if any(row)), 0)
    header = find_header(rows[: blank + HEAD_ROWS], where, notices)
    _fill_down(rows, merged, header.first_row)
    numbers = range(header.first_row + 1, len(rows) + 1)
    batch = text_batch(rows[header.first_row :], numbers, header.names, f"{where}, row")
    return without_footer(iter([batch]), notices)


def _read_sheet(path: Path, name: str, wanted: str | None, notices: Notices) -> _Sheet:
    """The sheet asked for, or else the first visible one that holds numbers."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
    except ImportError:
        raise InputError(f"To read {name}, run: pip install python-calamine") from None
    check_archive(path, name)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if wanted is not None and wanted not in book.sheet_names:
                raise InputError(
                    f"{name} has no sheet {quoted(wanted)}. It has {listed(book.sheet_names)}."
                )
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            found: _Sheet | None = None
            for sheet in shown if wanted is None else [wanted]:
                xml = sheet_xml(path, sheet)
                try:
                    check_extent(xml, f"{name}, sheet {quoted(sheet)}")
                except InputError:
                    if not found:
                        raise
                    continue  # it is only looked at for the warning below
                cells = book.get_sheet_by_name(sheet)
                values = cells.to_python(skip_empty_area=False, nrows=HEAD_ROWS if found else None)
                rows = [list(map(_text, row)) for row in values]
                if wanted is None and sum(any(map(looks_like_number, r)) for r in rows[:500]) < 2:
                    continue
                if found:
                    notices.warn(
                        f"{name}: only sheet {quoted(found.name)} was read, though {quoted(sheet)} "
                        "holds numbers too. Set sheet to choose."
                    )
                    break
                found = _Sheet(sheet, rows, cells.merged_cell_ranges or [], failed_formula(xml))
    except CalamineError as error:
        raise InputError(f"Cannot read {name} as a workbook: {error}.") from error
    if not found:
        raise InputError(f"No sheet of {name} holds rows of numbers. Set sheet to choose one.")
    return found


def _fill_down(rows: list[list[str]], merged: list[Any], first_row: int) -> None:
    """A cell that is merged over several rows, such as an id, holds for each of them."""
    ends: dict[int, int] = {}  # ranges that overlap are malformed, and would take long
    for (top, left), (bottom, _) in sorted(merged):
        if max(first_row, ends.get(left, 0)) <= top < len(rows) and left < len(rows[top]):
            ends[left] = bottom + 1
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]


def _text(value: object) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 2**63 else repr(value)
    if isinstance(value, datetime) and value.microsecond in (1000, 999_000):
        # A date is stored as a fraction of a day, which formulas can leave 1 ms off the second.
        value = (value + timedelta(milliseconds=1)).replace(microsecond=0)
    return value.isoformat() if isinstance(value, date | time) else str(value)
