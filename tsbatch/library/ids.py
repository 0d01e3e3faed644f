"""Ids that are given as arguments."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa

from tsbatch.errors import InputError
from tsbatch.tables.parse.ids import as_text


def as_ids(ids: Any) -> list[str]:
    several = isinstance(ids, Iterable) and not isinstance(ids, str | bytes)
    return list(dict.fromkeys(map(as_id, ids if several else [ids])))


def as_id(given: object) -> str:
    """Spelt as the same id in a table is."""
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        if isinstance(given, str):
            return given.encode().decode()
        if given is not None:
            return str(as_text(pa.array([given]))[0].as_py())
    raise InputError(f"{given!r} cannot be the id of a series. Give an id, or a list of them.")
