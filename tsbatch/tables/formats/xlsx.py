"""What the spreadsheet library does not tell of an xlsx file, or tells only at great cost."""

import re
import zipfile
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from tsbatch.tables.limits import check_cells, check_unpacked

_BOOK, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\s[^<>]*?\br="([A-Z]{1,9})(\d{1,12})"[^<>]*(?<!/)>(?!</)')
_ERROR = re.compile(rb'<c r="(\w+)"[^>]* t="e"[^>]*>(?:<f[^<]*(?:</f>)?)?<v>(#(?!N/A)[\w/!?]+)')


def check_archive(path: Path, name: str) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_unpacked(size, path.stat().st_size, name)


def sheet_xml(path: Path, sheet: str) -> bytes:
    """Empty for a workbook in another format."""
    if not zipfile.is_zipfile(path):
        return b""
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
        if not {_BOOK, _LINKS} <= set(members):
            return b""
        book, links = (ElementTree.fromstring(archive.read(part)) for part in (_BOOK, _LINKS))
        entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
        ids = [value for key, value in entry.items() if key.endswith("}id")]
        targets = [link.get("Target", "") for link in links if link.get("Id") in ids]
        wanted = {str(PurePosixPath("/xl", target)).lower() for target in targets}
        return b"".join(archive.read(part) for part in members if f"/{part.lower()}" in wanted)


def check_extent(xml: bytes, where: str) -> None:
    """The library makes room for every cell up to the farthest, so that is found first."""
    count, lowest, rightmost = 0, (0, b"A"), (1, b"A", 0)
    for cell in _FILLED_CELL.finditer(xml):
        letters, row = cell[1], int(cell[2])
        count += 1
        lowest = max(lowest, (row, letters))
        rightmost = max(rightmost, (len(letters), letters, row))
    columns = 0
    for letter in rightmost[1]:
        columns = 26 * columns + letter - ord("A") + 1
    farthest = {f"{lowest[1].decode()}{lowest[0]}", f"{rightmost[1].decode()}{rightmost[2]}"}
    remedy = f"Delete any stray cell. The farthest: {' and '.join(sorted(farthest))}."
    check_cells(lowest[0], columns, count, where, remedy)


def failed_formula(xml: bytes) -> str | None:
    """The library reads a failed formula as an empty field."""
    failure = _ERROR.search(xml)
    return f"{failure[2].decode()} in cell {failure[1].decode()}" if failure else None
