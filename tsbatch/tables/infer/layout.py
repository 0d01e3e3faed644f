"""Which columns of a table are its ids, its time and its values."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tsbatch.errors import InputError, Notices
from tsbatch.tables import words
from tsbatch.tables.infer.id_columns import find_ids, is_surely_code, may_be_code, overlooked_id
from tsbatch.tables.infer.inputs import input_like_a_time, input_like_an_id
from tsbatch.tables.infer.sample import NUMERIC, Kind, Sample
from tsbatch.tables.infer.time_columns import (
    find_time,
    finer_parts,
    other_ends,
    overlooked_part,
    overlooked_time,
)
from tsbatch.tables.options import Requirements, TableOptions, as_names
from tsbatch.tables.parse.dates import month_number
from tsbatch.tables.source import listed, quoted
from tsbatch.tables.words import key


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
    joint: tuple[str, ...] = ()
    """In the place of `values`, where they are scored together. They are sorted."""

    @property
    def columns(self) -> tuple[str, ...]:
        numbers = *self.values, *self.joint, *self.covariates
        return tuple(dict.fromkeys((*self.ids, *self.time, *numbers)))

    @property
    def id_name(self) -> str:
        if len(self.ids) == 1 and len(self.values) <= 1 and not words.is_unnamed(self.ids[0]):
            return self.ids[0]
        return "unique_id"

    @property
    def time_name(self) -> str:
        if not self.time or words.is_unnamed(self.time[0]):
            return "ds"
        return "ds" if len(self.time) > 1 and words.time_part(self.time[0]) else self.time[0]

    @property
    def lone_id(self) -> str:
        """The id of a table's only series."""
        return "all" if self.joint else self.value_name

    @property
    def value_name(self) -> str:
        single = len(self.values) == 1 and not words.is_unnamed(self.values[0])
        return self.values[0] if single else "y"


def find_layout(
    sample: Sample, options: TableOptions, requirements: Requirements, where: str, notices: Notices
) -> Layout:
    def resolve(names: Sequence[str], role: str) -> list[str]:
        return find_columns(names, sample.names, role, where)

    ids = resolve(as_names(options.id_col), "id_col")
    time = resolve(as_names(options.time_col), "time_col")
    values = resolve(as_names(options.target_col), "target_col")
    covariates = resolve(
        requirements.covariates, "covariates" if requirements.chosen else "the model's input"
    )
    if twice := [name for name, count in Counter([*ids, *time, *values]).items() if count > 1]:
        raise InputError(f"Column {quoted(twice[0])} can be only one of id, time and target.")
    if requirements.chosen and (
        twice := [n for n, count in Counter(covariates).items() if count > 1]
    ):
        raise InputError(f"The covariate {quoted(twice[0])} is named twice.")
    if requirements.chosen and (both := [name for name in values if name in covariates]):
        raise _series_itself(both[0])

    def free() -> list[str]:
        taken = {*ids, *time, *values, *covariates}
        return [name for name in sample.names if name not in taken]

    def candidates() -> list[str]:
        ends = other_ends(sample, free(), time)
        return [name for name in free() if name not in ends]

    if options.time_col is None:
        time = find_time(sample, free())
    if options.id_col is None:
        ids = find_ids(sample, candidates(), time, has_target=bool(values))
    if options.time_col is None:
        time += finer_parts(sample, free(), ids, time)
        if not time and not ids and len(sample.names) > 1:
            first = [name for name in free() if words.is_unnamed(name)][:1]
            time = [name for name in first if sample.counts_up(name)]
    if requirements.chosen and covariates:
        _refuse_id_or_time_as_covariate(sample, free(), covariates, ids, time, options)
    if not requirements.target and covariates:
        values = []
    elif not values:
        if requirements.chosen and covariates:
            _refuse_target_as_covariate(sample, free(), covariates, ids, requirements, where)
        values = _find_values(sample, candidates(), ids, requirements, where)
        if requirements.target and len(values) > 1 and not requirements.joint:
            values = _without_codes(sample, values, ids, notices)
    if not requirements.target and not covariates:
        values, covariates = [], values
    ignored = [n for n in free() if not words.is_unnamed(n) or sample.kind(n) != Kind.EMPTY]
    layout = Layout(tuple(ids), tuple(time), tuple(values), tuple(covariates), tuple(ignored))
    _warn_of_guesses(sample, layout, options, notices)
    # Where rows are put on a grid, repeated times get a warning of their own.
    if covariates and not requirements.chosen and (requirements.consecutive or not time):
        _warn_of_inputs(sample, layout, options, notices)
    _warn_of_a_mask(sample, requirements.unread_mask, notices)
    return replace(layout, values=(), joint=tuple(sorted(values))) if requirements.joint else layout


def _warn_of_guesses(
    sample: Sample, layout: Layout, options: TableOptions, notices: Notices
) -> None:
    ids, time, values, ignored = map(list, (layout.ids, layout.time, layout.values, layout.ignored))
    unsure = options.id_col is None and not ids and values
    if unsure and (overlooked := overlooked_id(sample, ignored, values)):
        notices.warn(f"Column {quoted(overlooked)} was ignored. If it names series, set id_col.")
    if options.time_col is None and not time and (overlooked := overlooked_time(sample, ignored)):
        notices.warn(
            f"Column {quoted(overlooked)} holds no dates that could be read, so rows were taken "
            "in order. To use it, set time_col and time_format."
        )
    inferred = options.time_col is None and options.id_col is None
    if inferred and time and (part := overlooked_part(sample, ids, time)):
        notices.warn(
            f"Column {quoted(part)} was not taken as a part of the time. If it is one, name it "
            "month, quarter, week or hour, or join the parts in one column. If not, set id_col."
        )
    if options.target_col is not None:
        return
    if sum(month_number(name) > 0 for name in values) >= 6:
        notices.warn(
            "Each month's column was taken as a series of its own. For one monthly series, give "
            "each month a row, in columns year, month and value. Otherwise set target_col."
        )
    if not ids and values and key(values[0]) not in words.VALUES:
        mixed = [n for n in ignored if sample.kind(n) == Kind.TEXT and sample.has_numbers(n)]
        if mixed:
            notices.warn(
                f"Ignored for holding more text than numbers: {listed(mixed)}. To read such a "
                "column as a series, name its text in na_values. Set target_col to say which to "
                "read."
            )


def _warn_of_inputs(
    sample: Sample, layout: Layout, options: TableOptions, notices: Notices
) -> None:
    columns = layout.covariates, list(layout.ids), list(layout.time)
    if options.id_col is None and (name := input_like_an_id(sample, *columns)):
        notices.warn(
            f"Column {quoted(name)} was read only as the model's input. If it also tells series "
            "apart, name it in id_col. If not, set id_col to the true ids, or to []."
        )
    if options.time_col is None and (name := input_like_a_time(sample, *columns)):
        notices.warn(
            f"Column {quoted(name)} was read only as the model's input, and the rows are not in "
            "its order. If it belongs to the time, name it in time_col. If not, set time_col to "
            "the true time, or to []."
        )


def _warn_of_a_mask(sample: Sample, name: str, notices: Notices) -> None:
    if name not in sample.names:
        return
    mask = sample.numbers(name)
    if mask is None or not (sample.is_whole and np.count_nonzero(mask) == len(sample)):
        notices.warn(
            f"Column {quoted(name)} is not applied as a mask, so results will differ from the "
            "library's where a window holds a masked row."
        )


def find_columns(wanted: Sequence[str], names: Sequence[str], role: str, where: str) -> list[str]:
    """Each wanted column's own name, which may differ in letter case and spaces."""
    exact, loose = set(names), defaultdict(list)
    if not exact.issuperset(wanted):
        for name in names:
            loose[_loosely(name)].append(name)
    found = []
    for name in wanted:
        alike = [name] if name in exact else loose[_loosely(name)]
        if len(alike) != 1:
            raise InputError(
                f"{where} has no column {quoted(name)} for {role}. "
                f"It has {listed(names, shown=20)}."
            )
        found += alike
    return found


def _loosely(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").lstrip("#").split())


def _find_values(
    sample: Sample, free: list[str], ids: list[str], requirements: Requirements, where: str
) -> list[str]:
    usual = [name for name in free if key(name) in words.VALUES]
    usual.sort(key=lambda name: words.rank(name, words.VALUES))
    usual = [name for name in usual if key(name) == key(usual[0])]  # Value (kW), Value (V)
    wants_one = requirements.target and not requirements.joint
    if usual and wants_one and not (key(usual[0]) == "y" and "x" in map(key, free)):
        return usual
    numeric = [name for name in free if sample.kind(name) in NUMERIC]
    if not ids or requirements.joint:  # a wide table's series may begin late, or never
        empty = {n for n in free if sample.kind(n) == Kind.EMPTY and not words.is_unnamed(n)}
        flags = {name for name in free if requirements.joint and sample.is_flag(name)}
        numeric = [
            name for name in free if name in empty or name in flags or sample.kind(name) in NUMERIC
        ]
    likely = [
        name
        for name in numeric
        if not (words.is_result(name) or name in requirements.outputs or words.time_part(name))
        and not _is_row_number(sample, name)
        and not (words.is_id(name) and sample.kind(name) == Kind.WHOLE)
    ]
    measures = [name for name in likely if key(name) in words.MEASURES]
    if ids and len(measures) == 1 and wants_one:
        return measures
    texts = [name for name in free if sample.kind(name) == Kind.TEXT]
    if not numeric and texts and len(sample.names) > 1:
        return texts[-1:]  # reading it will fail with an error that names a bad line
    if not numeric:
        raise InputError(
            f"{where} has no column of numbers among {listed(sample.names, shown=20)}. "
            "Set target_col, or separator if the columns were not told apart."
        )
    return likely or numeric[-1:]


def _without_codes(
    sample: Sample, values: list[str], ids: list[str], notices: Notices
) -> list[str]:
    values = [name for name in values if not is_surely_code(sample, name, ids)] or values
    is_code = {name: may_be_code(sample, name, ids) for name in values}
    codes = [name for name in values if is_code[name]]
    if not 0 < len(codes) < len(values):
        return values
    notices.warn(
        f"Ignored as codes, since they never change within a series: {listed(codes)}. "
        "Set target_col to say which columns to read."
    )
    return [name for name in values if not is_code[name]]


def _refuse_id_or_time_as_covariate(
    sample: Sample,
    free: list[str],
    covariates: list[str],
    ids: list[str],
    time: list[str],
    options: TableOptions,
) -> None:
    """Inference skips covariates, so repeat it with them to see if one is the id or the time."""
    columns = sorted({*free, *covariates, *ids}, key=sample.positions.__getitem__)
    has_dates = any(sample.kind(name) == Kind.DATE for name in covariates)
    if options.time_col is None and (has_dates or not time):
        time = find_time(sample, [*time, *columns])
    if options.id_col is None:
        others = [name for name in columns if name not in time]
        found = find_ids(sample, others, time, has_target=options.target_col is not None)
        if sample.distinct([*found, *time]) > sample.distinct([*ids, *time]):
            ids = found
    # One part of a time, such as its hour, is a fair covariate.
    for role, names in {"id": ids, "time": time if len(time) == 1 else []}.items():
        if both := [name for name in names if name in covariates]:
            raise InputError(
                f"The covariate {quoted(both[0])} is the {role} column. Leave it out, or set "
                f"{role}_col if another column is the {role}."
            )


def _refuse_target_as_covariate(
    sample: Sample,
    free: list[str],
    covariates: list[str],
    ids: list[str],
    requirements: Requirements,
    where: str,
) -> None:
    columns = sorted({*free, *covariates}, key=sample.positions.__getitem__)
    targets = _find_values(sample, columns, ids, requirements, where)
    if set(targets) <= set(covariates):
        raise _series_itself(targets[0])


def _series_itself(name: str) -> InputError:
    return InputError(
        f"The covariate {quoted(name)} is the series itself, which is not known in advance. "
        "Leave it out, or set target_col if another column is to be forecast."
    )


def _is_row_number(sample: Sample, name: str) -> bool:
    if key(name) in words.ROW_NUMBERS:
        return sample.kind(name) == Kind.WHOLE
    return words.is_unnamed(name) and sample.has_header and sample.kind(name) == Kind.WHOLE
