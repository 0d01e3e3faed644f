"""The table in a JSON document.

A table is an array of rows, an object of columns, or an object whose keys are times. A document
is read if just one table in it, at any depth, holds numbers or dates.
"""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from tsbatch.errors import InputError, Notices
from tsbatch.tables.formats.fields import Kind, kind_of
from tsbatch.tables.formats.json_records import FLATTEN, Record, holds_data, is_nested
from tsbatch.tables.limits import check_columns
from tsbatch.tables.source import distinct_names, listed, quoted, unnamed

_NAMES, _NUMBERS, _TIMES = range(3)  # what the keys of an object may be


def find_records(document: Any, name: str, notices: Notices) -> tuple[str, list[Record]]:
    """The table's path, as jq writes it, and its rows."""
    if isinstance(document, list):
        return ".", _from_rows(document, name, notices)
    found = dict(islice(_tables(document, name, notices), 9))
    if len(found) > 1:
        raise InputError(
            f"{name} is nested: {listed(list(found))} hold values that do not make one table. "
            f"Keep one of them. {FLATTEN}"
        )
    if not found:
        return ".", [document] if document else []
    ((path, records),) = found.items()
    if path != ".":
        notices.inform(f"{name}: the table was taken from {quoted(path)}.")
    return path, records


def _tables(document: Record, name: str, notices: Notices) -> Iterator[tuple[str, list[Record]]]:
    pending: list[tuple[str, Any]] = [("", document)]
    for path, node in pending:
        if isinstance(node, list):
            if holds_data(node):
                yield path, _from_rows(node, name, notices)
            continue
        records, taken = _from_object(node, name, notices)
        if holds_data(records):
            yield path or ".", records
        inner = [key for key, value in node.items() if is_nested(value) and key not in taken]
        pending += [(f"{path[-200:]}.{key}", node[key]) for key in inner]


def _from_object(node: Record, name: str, notices: Notices) -> tuple[list[Record], Collection[str]]:
    """The rows that an object makes, if any, and the keys that they come from."""
    lists = {key: value for key, value in node.items() if isinstance(value, list) and value}
    if "data" in lists and _is_split(node):
        rows = [row if isinstance(row, list) else [row] for row in node["data"]]
        labels = node.get("columns") or [node.get("name") or "y"]
        names = distinct_names(map(_label, labels), name, notices)
        records = [dict(zip(names, row, strict=True)) for row in rows]
        return _indexed(node.get("index", []), records), node
    columns = {key: value for key, value in lists.items() if not any(map(is_nested, value))}
    if len({len(column) for column in columns.values()}) == 1:
        rows_of_columns = zip(*columns.values(), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows_of_columns], columns
    records = _from_keyed(node)
    return records, node if records else ()


def _is_split(node: Record) -> bool:
    """Whether `data` has its labels beside it, as in the orient that pandas calls split."""
    data, columns, index = node["data"], node.get("columns"), node.get("index")
    if index is not None and not (isinstance(index, list) and len(index) == len(data)):
        return False
    if isinstance(columns, list) and columns:
        return all(isinstance(row, list) and len(row) == len(columns) for row in data)
    return set(node) == {"name", "index", "data"} and not any(map(is_nested, data))


def _from_keyed(node: Record) -> list[Record]:
    """Values by time, rows by time, or columns that are each by time."""
    outer = _kind_of_keys(node)
    if not any(map(is_nested, node.values())):
        return _indexed(list(node), [{"y": value} for value in node.values()]) if outer else []
    if not all(isinstance(value, dict) for value in node.values()):
        return []
    inner = min(map(_kind_of_keys, node.values()))
    if outer > inner:
        return _indexed(list(node), list(node.values()))
    if outer == inner:
        return []
    rows: dict[str, Record] = {}
    for column, values in node.items():
        for label, value in values.items():
            rows.setdefault(label, {})[column] = value
    return _indexed(list(rows), list(rows.values()))


def _from_rows(rows: list[Any], name: str, notices: Notices) -> list[Record]:
    if all(isinstance(row, list) for row in rows):
        width = max(map(len, rows), default=0)
        check_columns(width, name)
        has_header = len(rows) > 1 and {kind_of(str(v)) for v in rows[0]} == {Kind.TEXT}
        names = distinct_names(map(_label, rows[0]), name, notices) if has_header else []
        names += map(unnamed, range(len(names), width))
        return [dict(zip(names, row, strict=False)) for row in rows[has_header:]]
    return rows if any(map(is_nested, rows)) else [{"y": value} for value in rows]


def _indexed(index: list[Any], records: list[Record]) -> list[Record]:
    """With the rows' labels as a first column, unless they only count the rows."""
    if index == list(map(str, range(len(index)))):
        return records
    is_time = _kind_of_keys(index) == _TIMES and "ds" not in records[0]
    column = "ds" if is_time else unnamed(0)
    return [{column: label, **record} for label, record in zip(index, records, strict=True)]


def _kind_of_keys(keys: Collection[Any]) -> int:
    some = list(map(str, islice(keys, 25)))
    kinds = set(map(kind_of, some))
    if kinds == {Kind.NUMBER}:
        return _TIMES if max(map(len, some)) >= 10 else _NUMBERS  # epochs are long
    return _TIMES if kinds == {Kind.DATE} else _NAMES


def _label(label: object) -> str:
    return "/".join(filter(None, map(str, label))) if isinstance(label, list) else str(label)
