"""Which columns tell a table's series apart."""

from collections.abc import Sequence

from tsbatch.errors import InputError
from tsbatch.tables import words
from tsbatch.tables.infer.sample import Kind, Sample
from tsbatch.tables.source import listed
from tsbatch.tables.words import key

# Ids are tried in combinations, so the work grows faster than their number.
_MOST_IDS = 32
_DIGITS_OF_A_CODE = 8
_DIGITS_OF_NO_MEASUREMENT = 17  # more than a float holds


def find_ids(sample: Sample, free: list[str], time: list[str], has_target: bool) -> list[str]:
    if exact := [name for name in free if key(name) == "uniqueid"]:
        return exact[:1]
    has_target |= not sample.keys.isdisjoint((*words.VALUES, *words.MEASURES))
    time_of_day = [name for name in free if words.time_part(name) in ("hour", "minute")]
    time_of_day += [name for name in free if sample.is_time_of_day(name)]
    time = [*time, *time_of_day[:_MOST_IDS]] if time else []
    labels = possible_ids(sample, free)
    texts = [name for name in labels if sample.kind(name) == Kind.TEXT]
    ids = [name for name in labels if _is_named_as_id(sample, name, time, has_target)]
    _check_count(ids)
    ids = _without_surplus(sample, ids, time)
    if time and (others := [name for name in labels if name not in ids]):
        if not has_target:  # then numbers are series, unless they look like codes
            others = [name for name in others if _is_label(sample, name)]
        ids += _further_ids(sample, others, ids, time)
    ids = ids or [name for name in texts if _may_be_the_only_id(sample, name, time)][:1]
    return sorted(ids, key=sample.positions.__getitem__)


def possible_ids(sample: Sample, names: Sequence[str]) -> list[str]:
    """By their names and kinds alone, which is quick."""
    return [
        name
        for name in names
        if not words.time_part(name) and key(name) not in (*words.VALUES, *words.MEASURES)
        if sample.kind(name) in (Kind.TEXT, Kind.WHOLE, Kind.EMPTY)
        or key(name) in ("id", "uniqueid")
    ]


def overlooked_id(sample: Sample, ignored: list[str], values: list[str]) -> str | None:
    """A column of a few recurring words before the values, in a table without an id."""
    for name in ignored:
        is_before = sample.positions[name] < sample.positions[values[0]]
        is_words = is_before and sample.kind(name) == Kind.TEXT
        calendar = words.time_part(name) or "day" in key(name) or key(name) == "dow"
        if is_words and not calendar and 1 < sample.distinct([name]) <= len(sample) // 5:
            return name
    return None


def is_surely_code(sample: Sample, name: str, ids: list[str]) -> bool:
    """Whether whole numbers name something, though the table needs them for no id."""
    if sample.digits(name) >= _DIGITS_OF_NO_MEASUREMENT:
        return True
    return words.mentions_code(name) and _is_constant(sample, name, ids)


def may_be_code(sample: Sample, name: str, ids: list[str]) -> bool:
    """Whether whole numbers never change in a series. Short or shared ones are no codes."""
    digits = sample.digits(name)
    is_long = digits >= _DIGITS_OF_A_CODE
    if not (ids or is_long) or digits < 4:
        return False
    return _is_constant(sample, name, ids) and (is_long or sample.distinct([name]) > 1)


def _is_constant(sample: Sample, name: str, ids: list[str]) -> bool:
    if sample.kind(name) != Kind.WHOLE:
        return False
    same = all(rows.distinct([*ids, name]) == rows.distinct(ids) for rows in (sample.head, sample))
    return same and len(sample) >= 3 * sample.distinct(ids)


def _is_label(sample: Sample, name: str) -> bool:
    is_code = words.mentions_code(name) or sample.digits(name) >= _DIGITS_OF_A_CODE
    return is_code or sample.kind(name) == Kind.TEXT


def _check_count(ids: list[str]) -> None:
    if len(ids) > _MOST_IDS:
        raise InputError(
            f"More columns look like ids than the limit of {_MOST_IDS}: {listed(ids, shown=3)}. "
            "Set id_col, or name the series in target_col."
        )


def _is_named_as_id(sample: Sample, name: str, time: list[str], has_target: bool) -> bool:
    if words.is_id(name):
        return True
    if key(name) not in words.IDS and not words.is_code(name):
        return False
    if sample.kind(name) == Kind.TEXT:
        return key(name) in words.IDS and key(name) not in words.DESCRIPTIVE
    # Numbers under a name such as store are ids, unless they are a series of a wide table.
    if has_target and key(name) in words.IDS:
        return 2 * sample.distinct([name]) <= len(sample) + 1 or _times_repeat(sample, time)
    if time:
        return _times_repeat(sample, time) and 10 * sample.distinct(time) <= 9 * len(sample)
    return sample.is_grouped(name) and 2 * sample.distinct([name]) <= len(sample)


def _times_repeat(sample: Sample, time: list[str]) -> bool:
    return bool(time) and sample.distinct(time) < len(sample)


def _without_surplus(sample: Sample, ids: list[str], time: list[str]) -> list[str]:
    """Leave out a column that numbers the rows, and those that only describe the main id."""
    rows = len(sample)
    if not ids or rows < 3:
        return ids
    for name in ids:
        rest = [other for other in ids if other != name]
        # In the first rows of a large file, a true id may not have repeated yet.
        if (sample.is_whole or sample.counts_up(name)) and sample.distinct([name]) == rows:
            of_event = key(name).startswith(words.EVENTS)
            if not time or of_event or sample.distinct([*rest, *time]) == rows:
                return _without_surplus(sample, rest, time)
        elif rest and key(name) in ("id", "seriesid"):
            seen_enough = sample.is_whole or all(sample.distinct([other]) > 1 for other in rest)
            if seen_enough and sample.distinct([name]) == sample.distinct(ids):
                return [name]
    return ids


def _further_ids(sample: Sample, others: list[str], ids: list[str], time: list[str]) -> list[str]:
    """Further columns that explain why times repeat."""
    found: list[str] = []
    while others and (repeats := len(sample) - sample.distinct([*ids, *found, *time])):
        scores = {}
        for name in others:
            left = len(sample) - sample.distinct([*ids, *found, *time, name])
            if left < repeats and _may_split(sample, name, repeats - left, left):
                scores[name] = sample.kind(name) == Kind.TEXT, -left, -sample.distinct([name])
        if not scores:
            break
        found.append(max(scores, key=scores.__getitem__))
        _check_count([*ids, *found])
    return found


def _may_split(sample: Sample, name: str, explained: int, left: int) -> bool:
    rows = len(sample)
    if sample.kind(name) == Kind.TEXT:
        return 10 * explained >= rows or sample.is_grouped(name)
    # A column of counts can tell rows apart by chance, so it must explain every repeat.
    return not left and 3 * explained >= rows and 2 * sample.distinct([name]) <= rows


def _may_be_the_only_id(sample: Sample, name: str, time: list[str]) -> bool:
    """For series that share no time, or a large file that begins with one long series."""
    distinct = sample.distinct([name])
    named = key(name) in words.IDS and key(name) not in ("unit", "state")
    if distinct == 1:
        return named or not (sample.is_whole or key(name) in words.IDS)
    if 2 * distinct > len(sample) or key(name) in words.TIMES:
        return False
    if named or not time:
        return True
    return sample.positions[name] < sample.positions[time[0]] and sample.is_grouped(name)
