"""Inputs that lead to a table but are none, and what to do about each."""

import re
from pathlib import Path

from tsbatch.errors import InputError
from tsbatch.tables.formats.lines import Opener

# A path has lost the second slash. One letter before the colon is a drive.
_URL = re.compile(r"(?:jdbc:)?([a-z][a-z0-9+.-]+):/", re.IGNORECASE)
_STATE_FILE = rb"SQLite format 3\x00.{52}tsbs"
_DATABASES = {
    "an SQLite": rb"SQLite format 3\x00",
    "a DuckDB": rb".{8}DUCK.\x00",
    "an Access": rb"\x00\x01\x00\x00Standard (Jet|ACE) DB",
}
_HEADER_BYTES = 72
_EXPORT = "Export a table or a query to CSV or Parquet, and give that."


def refuse_url(path: Path) -> None:
    """The message leaves out all but the scheme, since the rest may hold a password."""
    if not (url := _URL.match(path.as_posix())) or Path(path.parts[0]).exists():
        return
    scheme = url[1].lower()
    if re.search("sql|postgres|mariadb|mongodb|oracle|duckdb", scheme):
        raise InputError(f"The {scheme}:// URL names a database, not a table file. {_EXPORT}")
    remedy = (
        "Give the file's path."
        if scheme == "file"
        else "Download it, or pipe it in with - as INPUT."
    )
    raise InputError(f"tsbatch reads local files, not a URL such as {scheme}://... {remedy}")


def refuse_database(name: str, opener: Opener) -> None:
    with opener() as file:
        header = file.read(_HEADER_BYTES)
    if re.match(_STATE_FILE, header, re.DOTALL):
        raise InputError(f"Cannot read {name}: it is a database of streams. Give it as --state.")
    for kind, start in _DATABASES.items():
        if re.match(start, header, re.DOTALL):
            raise InputError(f"Cannot read {name}: it is {kind} database, not a table. {_EXPORT}")
