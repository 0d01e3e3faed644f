"""Covariates that hold words, such as a kind of promotion.

A field has the same number whatever else its column holds, since the history, the future and each
later batch of a stream are read apart.
"""

import math
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Float64s
from tsbatch.series.categories import MOST_CODES, code_of
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.missing import is_placeholder, without_na_values
from tsbatch.tables.parse.numbers import FLAGS, NumberReader, looks_like_number
from tsbatch.tables.source import Batch, is_text

_PLAIN_NUMBER = re.compile(r"\s*-?\d{1,15}(\.\d+)?\s*")


def read_covariate(
    batch: Batch, name: str, options: TableOptions, reader: NumberReader
) -> Float64s:
    column = batch.column(name)
    if not is_text(column.type):
        return reader.read(batch, name)
    encoded = pc.dictionary_encode(without_na_values(column, options))
    is_word = pc.match_substring_regex(encoded.dictionary, r"\pL|^\D*$")
    words = np.full(len(is_word) + 1, np.nan)
    for at in np.flatnonzero(is_word):
        if not looks_like_number(text := encoded.dictionary[at].as_py()):
            words[at] = number_of(text)
    count = int(np.count_nonzero(~np.isnan(words)))
    if not count or len(is_word) - count > max(count, MOST_CODES):
        return reader.read(batch, name)  # any words are faults, which this names
    values: Float64s = words[np.asarray(encoded.indices.fill_null(len(is_word)))]
    rest = pc.if_else(pa.array(np.isnan(values)), column, None)
    table = batch.table.set_column(batch.table.column_names.index(name), name, rest)
    return np.where(np.isnan(values), reader.read(replace(batch, table=table), name), values)


def number_of(text: str) -> float:
    """For a word its category's code, but 0 for "none" and NaN for other placeholders."""
    word = text.strip().lower()
    if word == "none":
        return 0.0
    if word in FLAGS or _PLAIN_NUMBER.fullmatch(word):
        return float(FLAGS.get(word, word))
    return math.nan if is_placeholder(text) else code_of(text)
