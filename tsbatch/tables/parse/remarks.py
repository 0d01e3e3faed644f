"""What publishers write beside a number or in its place, such as 119.3 p, <1 and (D)."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools


class Remark(NamedTuple):
    pattern: str
    """Matches a whole field. Its one group is the number, and is empty if there is none."""
    warning: str = ""
    """Goes after the field and its column, where the reading may not be the one that was meant."""


_NUMBER = "[-+\u2212$€£¥₹]*[0-9][0-9.,' \xa0]*%?"
_NO_NUMBER = "was taken as a missing value. Correct it, or name it in na_values."

# Suffixes that are more often multipliers or units, such as k, M and GB, are no remarks.
_REMARKS = (
    # Withheld: (D), [c] and : c
    Remark(r"()(?:[(\[][a-zA-Z]{1,2}[)\]]|: *@?[a-zA-Z]{1,3})"),
    # A cross, or a failed formula in any language
    Remark(r"()(?:[xX\xd7]|#[^\d ]\S*[!?]|#+|Err:\d+)", _NO_NUMBER),
    # Provisional, revised, estimated, or with a footnote
    Remark(rf"({_NUMBER}) *(?:[*†‡]+| [pre]{{1,2}}|[(\[](?:[preEPR]{{1,2}}|note \d+)[)\]])"),
    # The other flags of statistics offices. b may as well be billions, and d days.
    Remark(
        rf"({_NUMBER}) *(?:[preEPR]| [cn]| [bdefprsuz]{{1,3}}|[(\[][b-fnsuz][)\]]|[¹²³⁴-⁹]+\)?)",
        "was read as {number}, with a flag after it. If that is a unit or a multiplier, write the "
        "column in plain numbers of one unit.",
    ),
    Remark(
        rf"(?:[<>]=?|[≤≥]) *({_NUMBER})",
        "was read as {number}, and any other bound likewise. To make it a missing value, name it "
        "in na_values.",
    ),
)
_ANY = "^(?:" + "|".join(remark.pattern for remark in _REMARKS) + ")$"
_ANY_COMPILED = re.compile(_ANY, re.ASCII)


def has_remark(field: str) -> bool:
    return bool(_ANY_COMPILED.match(field.strip()))


def have_remarks(texts: pa.Array) -> Bools:
    found = pc.match_substring_regex(pc.utf8_trim_whitespace(texts), _ANY)
    return np.asarray(found.fill_null(False))


def without_remarks(texts: pa.Array) -> tuple[pa.Array, list[tuple[int, str]]]:
    """Only the numbers of trimmed texts, and the first row that calls for each warning."""
    marked = have_remarks(texts)
    if not marked.any():
        return texts, []
    fields, rows, warnings = texts.filter(marked), np.flatnonzero(marked), []
    for remark in _REMARKS:
        pattern = f"^{remark.pattern}$"
        if (first := pc.index(pc.match_substring_regex(fields, pattern), True).as_py()) >= 0:
            fields = pc.utf8_trim_whitespace(pc.replace_substring_regex(fields, pattern, r"\1"))
            if remark.warning:
                warnings.append((int(rows[first]), remark.warning))
    fields = pc.if_else(pc.equal(fields, ""), None, fields)
    return pc.replace_with_mask(texts, pa.array(marked), fields), warnings
