"""What stands between the fields of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from tsbatch.tables.formats.header import HEAD_ROWS
from tsbatch.tables.parse.dates import looks_like_date, looks_like_time_of_day

_NO_SEPARATOR = "\x1f"
_ONE_NUMBER = re.compile(r"\s*[-+]?[\d.]+(,[\d.]+)*\s*")
_SPACED_THOUSANDS = re.compile(r"(\S+ )?[-+]?\d{1,3}( \d{3})+(,\d+)?( \D+)?")


def find_separator(lines: list[str]) -> str:
    """`lines` are the first lines of a file."""
    lines = [line for line in lines if line.strip()]
    plain = [line for line in lines if not _is_remark(line)][:HEAD_ROWS] or lines
    one_name = len(plain) > 1 and not re.search(r"[,;\t|]|^\W*\d", plain[0])
    if one_name and all(_ONE_NUMBER.fullmatch(line) for line in plain[1:]):
        return _NO_SEPARATOR  # one column, in which a comma is part of a number
    lines = lines[lines.index(plain[0]) :] if plain else []
    # In a tie the first wins. The comma is last, since numbers may hold commas too.
    shares = {separator: _share_of_one_width(lines, separator) for separator in "\t;|,"}
    best = max(shares, key=shares.__getitem__)
    if 3 * shares[best] > 1:
        return best
    uncommented = (line.strip() for line in lines if not line.startswith("#"))
    if len(plain) < 2 or _share_of_one_width(uncommented, " ") < 1:
        return _NO_SEPARATOR
    last = plain[-1].strip()
    return _NO_SEPARATOR if _SPACED_THOUSANDS.fullmatch(last) or _is_one_time(last) else " "


def _is_remark(text: str) -> bool:
    return text.startswith("# ") or text.strip() == "#"


def _is_one_time(line: str) -> bool:
    return ":" in line and (looks_like_date(line) or looks_like_time_of_day(line))


def _share_of_one_width(lines: Iterable[str], separator: str) -> float:
    """Records are counted and not lines, since a quoted field may take many lines."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = (row for row in reader if not _is_remark(separator.join(row[:2])))
    widths: Counter[int] = Counter()
    with suppress(csv.Error):  # reading the table reports it, with its line
        widths.update(map(len, islice(rows, HEAD_ROWS)))
    most = max((count for width, count in widths.items() if width > 1), default=0)
    return most / max(widths.total(), 1)
