"""A model's inputs that may also be an id or a time. Inference skips inputs, so these get warnings.

Nothing shows for certain that such a column is more than an input, so it is never taken as more.
"""

from collections.abc import Sequence

import numpy as np

from tsbatch.tables import words
from tsbatch.tables.infer.id_columns import find_ids, possible_ids
from tsbatch.tables.infer.sample import Kind, Sample
from tsbatch.tables.infer.time_columns import find_time, finer_parts
from tsbatch.tables.parse.ids import distinct_rows


def input_like_an_id(
    sample: Sample, inputs: Sequence[str], ids: list[str], time: list[str]
) -> str | None:
    """Such as a store's number: one that accounts for times that repeat, or divides the rows."""
    # Counting rows is slow, so names and kinds come first. No other id joins unique_id.
    if "uniqueid" in map(words.key, ids) or not possible_ids(sample, inputs):
        return None
    if time and 3 * sample.distinct([*ids, *time]) > 2 * len(sample):
        return None
    found = [name for name in find_ids(sample, [*ids, *inputs], time, False) if name in inputs]
    if not found or sample.distinct([*ids, *found]) == sample.distinct(ids):
        return None
    name = found[0]
    if not time:
        is_named = words.is_id(name) or words.key(name) in {*words.IDS} - {"state"}
        return name if is_named and not ids and sample.is_grouped(name) else None
    # Series fill most of their times or stand together, and the items of an order do neither.
    is_full = 2 * len(sample) >= sample.distinct([*ids, *found]) * sample.distinct(time)
    is_key = 100 * sample.distinct([*ids, *found, *time]) >= 99 * len(sample)
    return name if is_key and (is_full or sample.is_grouped(name)) else None


def input_like_a_time(
    sample: Sample, inputs: Sequence[str], ids: list[str], time: list[str]
) -> str | None:
    """Such as a cycle's number or the hour: one by which the rows would be in another order."""
    head, known = sample.head, [*ids, *time]
    found = finer_parts(head, [*inputs], ids, time) if time else find_time(head, [*inputs])
    if not found or any(head.kind(name) != Kind.WHOLE for name in found):
        return None
    numbers = head.numbers(found[0])
    if numbers is None or not len(numbers) == head.distinct([*known, *found]) == len(head):
        return None
    columns = [head.batch.column(name) for name in known]
    groups = distinct_rows(columns)[0] if known else np.zeros(len(head))
    order = np.argsort(groups, kind="stable")
    falls = (np.diff(numbers[order]) < 0) & (np.diff(groups[order]) == 0)
    return found[0] if falls.any() else None
