"""Which columns of a table are its ids, its time and its values."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.errors import InputError
from tsbatch.tables import words
from tsbatch.tables.options import Needs, TableOptions, as_names
from tsbatch.tables.sample import NUMERIC, Kind, Sample
from tsbatch.tables.source import Batch, listed, quoted
from tsbatch.tables.words import key

_PART_OF = {name: part for part, names in words.TIME_PARTS.items() for name in names}
_JOINTS = {"quarter": "-Q", "month": "-", "week": "-W", "day": "-", "hour": " ", "minute": ":"}


@dataclass(frozen=True)
class Layout:
    ids: tuple[str, ...]
    time: tuple[str, ...]
    """No column, one, or the parts of a time from the largest to the smallest."""
    values: tuple[str, ...]
    covariates: tuple[str, ...]
    ignored: tuple[str, ...] = ()
    by_file: bool = False
    """Each file has its own series."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.ids, *self.time, *self.values, *self.covariates)))

    @property
    def id_name(self) -> str:
        if len(self.ids) == 1 and len(self.values) <= 1 and not words.is_unnamed(self.ids[0]):
            return self.ids[0]
        return "unique_id"

    @property
    def time_name(self) -> str:
        if not self.time or words.is_unnamed(self.time[0]):
            return "ds"
        return "ds" if len(self.time) > 1 and key(self.time[0]) in _PART_OF else self.time[0]

    @property
    def value_name(self) -> str:
        single = len(self.values) == 1 and not words.is_unnamed(self.values[0])
        return self.values[0] if single else "y"

    def time_column(self, batch: Batch) -> pa.Array:
        """The parts of a time are joined as text, such as 2024-3-1 7:00."""
        if len(self.time) == 1:
            return batch.column(self.time[0])
        parts = [_PART_OF.get(key(name), "") for name in self.time]
        pieces = []
        for name, part in zip(self.time, parts, strict=True):
            text = pc.utf8_trim_whitespace(batch.column(name).cast(pa.string()))
            text = pc.replace_substring_regex(text, r"^[QqWw](\d)|( 00:00:00)?(\.0+)?$", r"\1")
            pieces += [
                _JOINTS.get(part, " "),
                pc.utf8_lpad(text, 2, "0") if part == "minute" else text,
            ]
        joined = pc.binary_join_element_wise(*pieces[1:], "")
        return pc.replace_substring_regex(joined, r"( \d\d?)$", r"\1:00")


def find_layout(sample: Sample, options: TableOptions, needs: Needs, where: str) -> Layout:
    def resolve(names: Sequence[str], role: str) -> list[str]:
        return [find_column(name, sample.names, role, where) for name in names]

    ids = resolve(as_names(options.id_col), "id_col")
    time = resolve(as_names(options.time_col), "time_col")
    values = resolve(as_names(options.target_col), "target_col")
    covariates = resolve(needs.covariates, "the model's input")
    named = [*ids, *time, *values]
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(f"Column {quoted(twice[0])} can be only one of id, time and target.")

    def free() -> list[str]:
        taken = {*ids, *time, *values, *covariates}
        return [name for name in sample.names if name not in taken]

    if options.time_col is None:
        time = _find_time(sample, free())
    if options.id_col is None:
        ids = _find_ids(sample, free(), time, has_target=bool(values))
    if options.time_col is None:
        time += _finer_parts(sample, free(), ids, time)
        if not time and not ids and len(sample.names) > 1:
            first = [name for name in free() if words.is_unnamed(name)][:1]
            time = [name for name in first if sample.counts_up(name)]
    if not needs.target and covariates:
        values = []
    elif not values:
        values = _find_values(sample, free(), ids, needs, where)
    if not needs.target and not covariates:
        values, covariates = [], values
    ignored = [n for n in free() if not words.is_unnamed(n) or sample.kind(n) != Kind.EMPTY]
    return Layout(tuple(ids), tuple(time), tuple(values), tuple(covariates), tuple(ignored))


def find_column(name: str, names: Sequence[str], role: str, where: str) -> str:
    if name in names:
        return name
    alike = [other for other in names if _loosely(other) == _loosely(name)]
    if len(alike) != 1:
        raise InputError(
            f"{where} has no column {quoted(name)} for {role}. It has {listed(names, shown=20)}."
        )
    return alike[0]


def _loosely(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())


def _rank(name: str, preferred: Sequence[str]) -> int:
    return preferred.index(key(name)) if key(name) in preferred else len(preferred)


def _find_time(sample: Sample, free: list[str]) -> list[str]:
    by_name = sorted(free, key=lambda name: _rank(name, words.TIMES))
    if by_name and key(by_name[0]) == "ds":
        return by_name[:1]
    if dates := [name for name in by_name if sample.kind(name) == Kind.DATE]:
        # Of two unknown names, the one that changes more often: not the date of the export.
        best = [n for n in dates if _rank(n, words.TIMES) == _rank(dates[0], words.TIMES)]
        return best if len(best) == 1 else [max(best, key=lambda name: sample.distinct([name]))]
    named = [n for n in by_name if key(n) in words.TIMES or words.mentions_time(n)]
    named = [n for n in named if sample.kind(n) != Kind.TIME_OF_DAY and key(n) != "data"]
    whole = [n for n in named if key(n) not in _PART_OF]
    parts = {_PART_OF[key(name)]: name for name in free if key(name) in _PART_OF}
    if "year" in parts and not any(key(name) in words.TIMES[:5] for name in whole):
        finer = next((p for p in ("month", "week", "quarter") if p in parts), None)
        path = ["year", finer, "day" if finer == "month" else None]
        return [parts[part] for part in path if part in parts]
    for name in named:
        surely = key(name) in words.TIMES[:5]
        if sample.kind(name) in NUMERIC:
            if len(free) > 1 and (surely or _is_like_a_clock(sample, name)):
                return [name]
        elif surely or (sample.kind(name) == Kind.OTHER and name in whole):
            return [name]
    return []


def _is_like_a_clock(sample: Sample, name: str) -> bool:
    """A column called t or response_time may as well be a measurement."""
    numbers = sample.numbers(name)
    if numbers is None or len(numbers) < 2:
        return numbers is not None
    rises, falls = (numbers[1:] > numbers[:-1]).mean(), (numbers[1:] < numbers[:-1]).mean()
    counter = key(name) in words.TIMES and key(name) != "t" and sample.kind(name) == Kind.WHOLE
    return bool(counter or min(rises, falls) < 0.25 or sample.distinct([name]) <= len(sample) // 2)


def _finer_parts(sample: Sample, free: list[str], ids: list[str], time: list[str]) -> list[str]:
    """A time of day, or an hour and a minute, where the date alone repeats."""
    if not time or (len(time) == 1 and sample.kind(time[0]) != Kind.DATE):
        return []
    clocks = [name for name in free if sample.kind(name) == Kind.TIME_OF_DAY][:1]
    parts = {_PART_OF.get(key(name)): name for name in free if sample.kind(name) == Kind.WHOLE}
    if not clocks and "hour" in parts:
        clocks = [parts[part] for part in ("hour", "minute") if part in parts]
    finer = clocks and sample.distinct([*ids, *time, *clocks]) > sample.distinct([*ids, *time])
    return clocks if finer else []


def _find_ids(sample: Sample, free: list[str], time: list[str], has_target: bool) -> list[str]:
    if exact := [name for name in free if key(name) == "uniqueid"]:
        return exact[:1]
    rows = len(sample)
    free = [n for n in free if key(n) not in (*_PART_OF, *words.VALUES, *words.MEASURES)]
    texts = [name for name in free if sample.kind(name) == Kind.TEXT]
    labels = [name for name in free if sample.kind(name) in (Kind.TEXT, Kind.WHOLE, Kind.EMPTY)]
    hours = [n for n in sample.names if _PART_OF.get(key(n)) in ("hour", "minute")]
    time = [*time, *(n for n in sample.names if n in hours or sample.kind(n) == Kind.TIME_OF_DAY)]
    ids = [name for name in free if words.ends_like_id(name)]
    for name in labels:
        if key(name) in words.IDS and name not in ids:
            plain = name in texts and key(name) not in words.DESCRIPTIVE
            if plain or (name not in texts and _repeats(sample, name, time)):
                ids.append(name)
    if len(ids) > 1:
        ids = [name for name in ids if sample.distinct([name]) < rows] or ids[:1]
    elif (
        ids
        and rows > 2
        and sample.distinct(ids) == rows
        and sample.distinct(time) in (rows, 1 - bool(time))
    ):
        ids = []  # it numbers the rows
    has_target |= any(key(name) in (*words.VALUES, *words.MEASURES) for name in sample.names)
    others = [name for name in labels if name not in ids and (name in texts or has_target)]
    ids += _tellers_apart(sample, others, ids, time) if time and others else []
    if not ids:
        before = sample.names[: sample.names.index(time[0])] if time else sample.names
        ids = [n for n in texts if _looks_like_the_only_id(sample, n, n in before, bool(time))][:1]
    return sorted(ids, key=sample.names.index)


def _repeats(sample: Sample, name: str, time: list[str]) -> bool:
    """Numbers under a name such as store are ids, unless the table is wide."""
    if sample.distinct([name]) == 1:
        return len(sample.names) > len(time) + 1 and len(sample) > 1
    return sample.distinct(time) < len(sample) if time else sample.is_grouped(name)


def _tellers_apart(sample: Sample, others: list[str], ids: list[str], time: list[str]) -> list[str]:
    """Further columns that explain why times repeat."""
    found: list[str] = []
    rows = len(sample)
    while others and (distinct := sample.distinct([*ids, *found, *time])) < rows:
        gains = {n: sample.distinct([*ids, *found, *time, n]) - distinct for n in others}
        useful = [
            n for n in others if gains[n] and _may_split(sample, n, gains[n], rows - distinct)
        ]
        if not useful:
            break
        found.append(
            max(
                useful, key=lambda n: (sample.kind(n) == Kind.TEXT, gains[n], -sample.distinct([n]))
            )
        )
        others = [name for name in others if name not in found]
    return found


def _may_split(sample: Sample, name: str, gain: int, repeats: int) -> bool:
    rows, is_text = len(sample), sample.kind(name) == Kind.TEXT
    if not is_text:  # a count tells rows apart by chance, so ask for more
        return gain == repeats and 3 * gain >= rows and 2 * sample.distinct([name]) <= rows
    return 10 * gain >= rows or sample.is_grouped(name)


def _looks_like_the_only_id(sample: Sample, name: str, leads: bool, has_time: bool) -> bool:
    """For series that share no time, or a large file that begins with one long series."""
    distinct = sample.distinct([name])
    if distinct == 1:
        return not sample.is_whole or key(name) == "name"
    repeats = 2 * distinct <= len(sample) and key(name) not in words.TIMES
    return repeats and leads and (not has_time or sample.is_grouped(name))


def _find_values(
    sample: Sample, free: list[str], ids: list[str], needs: Needs, where: str
) -> list[str]:
    usual = sorted(
        (n for n in free if key(n) in words.VALUES), key=lambda n: _rank(n, words.VALUES)
    )
    usual = [name for name in usual if key(name) == key(usual[0])]  # Value (kW), Value (V)
    if usual and needs.target and not (key(usual[0]) == "y" and "x" in map(key, free)):
        return usual
    numeric = [name for name in free if sample.kind(name) in NUMERIC]
    if not ids:  # a series of a wide table may begin late, or have no value at all
        wanted = {
            *numeric,
            *(n for n in free if sample.kind(n) == Kind.EMPTY and not words.is_unnamed(n)),
        }
        numeric = [name for name in free if name in wanted]
    likely = [
        name
        for name in numeric
        if not (words.is_result(name) or name in needs.outputs or key(name) in _PART_OF)
        and not (_is_row_number(sample, name) or words.ends_like_id(name))
    ]
    measures = [name for name in likely if key(name) in words.MEASURES]
    if ids and len(measures) == 1 and needs.target:
        return measures
    if not numeric:
        raise InputError(
            f"{where} has no column of numbers among {listed(sample.names, shown=20)}. "
            "Set target_col, or separator if the columns were not told apart."
        )
    return likely or numeric[-1:]


def _is_row_number(sample: Sample, name: str) -> bool:
    if key(name) in words.ROW_NUMBERS:
        return sample.kind(name) == Kind.WHOLE
    headed = not all(map(words.is_unnamed, sample.names))
    return words.is_unnamed(name) and headed and sample.kind(name) == Kind.WHOLE
