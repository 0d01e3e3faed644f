"""Covariates that are words, such as a kind of promotion."""

import math

import numpy as np
import pyarrow.compute as pc

from tsbatch.arrays import Float64s
from tsbatch.series.categories import code_of
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.missing import is_placeholder, without_na_values
from tsbatch.tables.parse.numbers import looks_like_number, plain_number
from tsbatch.tables.source import Batch, is_text

_MOST_NUMBERS = 1000  # a column with more distinct texts is looked at no further


def read_categories(batch: Batch, name: str, options: TableOptions) -> Float64s | None:
    """None unless at least half of the column's distinct values are words.

    With fewer, the words are more likely faults in a column of numbers.
    """
    column = batch.column(name)
    if not is_text(column.type):
        return None
    encoded = pc.dictionary_encode(without_na_values(column, options))
    texts = [text for text in encoded.dictionary[:_MOST_NUMBERS].to_pylist() if not _is_gap(text)]
    numbers = sum(map(looks_like_number, texts))
    words = sum(plain_number(text) is None and not looks_like_number(text) for text in texts)
    only_none = not any(not is_placeholder(text) and not looks_like_number(text) for text in texts)
    if not words or numbers > words or (numbers and only_none):
        return None
    codes = np.array([*map(category_number, encoded.dictionary.to_pylist()), math.nan])
    values: Float64s = codes[np.asarray(encoded.indices.fill_null(len(codes) - 1))]
    return values


def category_number(text: str) -> float:
    """A whole number or a flag stays what it is in a table that holds no words."""
    if _is_gap(text):
        return math.nan
    number = plain_number(text)
    return code_of(text) if number is None else number


def _is_gap(text: str) -> bool:
    """Among categories, "none" is one like any other."""
    return is_placeholder(text) and text.strip().lower() != "none"
