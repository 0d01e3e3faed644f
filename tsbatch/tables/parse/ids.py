"""Numbering the distinct ids of a table as its batches arrive."""

import unicodedata
from collections.abc import Sequence
from itertools import count, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Ints
from tsbatch.errors import InputError
from tsbatch.tables.limits import check_id_bytes
from tsbatch.tables.source import Batch, quoted


class Ids:
    """Codes follow the order of first appearance. An id may be made of several columns."""

    def __init__(self) -> None:
        self._pieces: list[list[pa.Array]] = []
        self._codes: dict[bytes, int] = {}
        self.count = 0

    def encode(self, columns: Sequence[pa.Array], from_text: bool) -> Ints:
        codes, distinct = _distinct_ids(columns)
        if from_text and (tidy := [_tidied(column) for column in distinct]) != distinct:
            merged, distinct = distinct_rows(tidy)
            codes = merged[codes]
        if not self._pieces:
            self._pieces.append(distinct)
            self.count = len(distinct[0])
            return codes
        if not self._codes:
            self._codes.update(zip(keys_of(self._pieces[0]).cast("binary").to_pylist(), count()))
        keys = keys_of(distinct).cast("binary").to_numpy(zero_copy_only=False)
        known = np.fromiter(map(self._codes.get, keys, repeat(-1)), np.int64, len(keys))
        if (new := known < 0).any():
            known[new] = np.arange(self.count, self.count + new.sum())
            self._codes.update(zip(keys[new], count(self.count)))
            self._pieces.append([column.filter(new) for column in distinct])
            self.count += int(new.sum())
        return known[codes]

    def finish(self) -> list[pa.Array]:
        """The id columns, with a row for each code."""
        self._codes = {}
        columns = []
        for pieces in zip(*self._pieces, strict=True):
            alike = len({piece.type for piece in pieces}) == 1
            columns.append(pa.concat_arrays([p if alike else as_text(p) for p in pieces]))
        return columns


def id_column(batch: Batch, name: str) -> pa.Array:
    column = batch.encoded_column(name)
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_nested(kind):
        raise InputError(f"Column {quoted(name)} holds {kind}, which cannot be an id.")
    return column.storage if isinstance(column, pa.ExtensionArray) else column


def as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string()).fill_null("")
    except pa.ArrowException:  # such as the raw bytes of a UUID
        items = column.to_pylist()
        return pa.array([item.hex() if isinstance(item, bytes) else str(item) for item in items])


def keys_of(columns: Sequence[pa.Array], joint: str = "\x1f") -> pa.Array:
    return pc.binary_join_element_wise(*map(as_text, columns), joint)


def distinct_rows(columns: Sequence[pa.Array]) -> tuple[Ints, list[pa.Array]]:
    """A code for each row, in order of first appearance, and one row of columns for each code."""
    encoded = columns[0].dictionary_encode(null_encoding="encode")
    codes = np.asarray(encoded.indices).astype(np.int64)
    if len(columns) == 1:
        return codes, [encoded.dictionary]
    for column in columns[1:]:
        part = column.dictionary_encode(null_encoding="encode")
        pairs = pa.array(codes * len(part.dictionary) + np.asarray(part.indices))
        codes = np.asarray(pairs.dictionary_encode().indices).astype(np.int64)
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return codes, [column.take(firsts) for column in columns]


def _distinct_ids(columns: Sequence[pa.Array]) -> tuple[Ints, list[pa.Array]]:
    """`distinct_rows`, with an id copied from its dictionary only once for each series."""
    if not any(pa.types.is_dictionary(column.type) for column in columns):
        return distinct_rows(columns)
    encoded = [column.dictionary_encode() for column in columns]
    codes, indices = distinct_rows([column.indices for column in encoded])
    distinct = []
    for column, used in zip(encoded, indices, strict=True):
        repeats = np.bincount(used.drop_null(), minlength=len(column.dictionary))
        check_id_bytes(column.dictionary, repeats)
        distinct.append(column.dictionary.take(used))
    merged, distinct = distinct_rows(distinct)  # a dictionary may hold a value twice
    return merged[codes], distinct


def _tidied(column: pa.Array) -> pa.Array:
    """Trim spaces and compose accents, so that ids that look the same are the same."""
    texts = pc.utf8_trim_whitespace(as_text(column))
    accented = pc.invert(pc.string_is_ascii(texts))
    if not pc.any(accented).as_py():
        return texts
    composed = [
        unicodedata.normalize("NFC", t).replace("\xa0", " ")
        for t in texts.filter(accented).to_pylist()
    ]
    return pc.replace_with_mask(texts, accented, pa.array(composed, pa.string()))
