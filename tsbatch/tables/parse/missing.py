"""Fields that stand for a missing value: the usual placeholders, and the user's `na_values`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools
from tsbatch.tables.options import TableOptions
from tsbatch.tables.source import as_type, is_text
from tsbatch.tables.words import MISSING

# Symbols that say something, such as $, % and ∞, are not among these.
_PUNCTUATION = " \t\r\n\xa0\u202f\u3000.:*?/_-()[]<>\u2013\u2014\u2212…·•"
_WORDS = frozenset(word.strip(_PUNCTUATION) for word in MISSING)


def is_placeholder(field: str) -> bool:
    """Whether a field is only punctuation, or a word such as null with any around it."""
    return field.strip(_PUNCTUATION).lower() in _WORDS


def is_missing(column: pa.Array) -> Bools:
    """Which fields are null, NaN or a usual placeholder."""
    if not is_text(column.type):
        if column.null_count or pa.types.is_floating(column.type):
            return np.asarray(pc.is_null(column, nan_is_null=True))
        return np.zeros(len(column), np.bool_)
    spelled = pc.is_in(pc.ascii_lower(pc.utf8_trim(column, _PUNCTUATION)), pa.array(_WORDS))
    return np.asarray(pc.or_(spelled, column.is_null()))


def without_na_values(column: pa.Array, options: TableOptions) -> pa.Array:
    """Null where a text is spelled like one of `na_values`, or a number equals one."""
    if not options.na_values:
        return column
    if is_text(column.type):
        # -999.0 counts as spelled too, so that it has no say in what the decimal mark is.
        texts = pa.array([*options.na_values, *map(str, options.na_numbers)])
        found = pc.is_in(_folded(column), _folded(texts))
    elif pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        kind = pa.float32() if column.type == pa.float32() else pa.float64()
        numbers = pa.array(options.na_numbers, pa.float64()).cast(kind)
        found = np.isin(np.asarray(as_type(column, kind, safe=False)), np.asarray(numbers))
    elif pa.types.is_decimal(column.type):  # only the cast by way of text is exact
        found = np.isin(np.asarray(column.cast("string").cast("float64")), options.na_numbers)
    else:
        return column
    return pc.if_else(found, None, column)


def _folded(texts: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(texts))
