"""What a user should know about how their rows became series, said once for the whole input."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools, Ints
from tsbatch.errors import Notices
from tsbatch.series.grid import AFTER_CUTOFF, STRAY, lone_ends, mostly_gaps, unfinished
from tsbatch.series.sentinels import likely_sentinels
from tsbatch.series.time.frequency import DAY, ELAPSED, NUMBERS, WALL, Frequency
from tsbatch.tables import words
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.parse.ids import keys_of
from tsbatch.tables.source import is_text, listed, quoted
from tsbatch.tables.table import SeriesTable

_EXAMPLES = 5
_EMPTY = "{count} series had no usable value, so the results are empty: {examples}."
_GUESSED = (
    "{count} series had a single time, which shows no frequency: {examples}. "
    "Set freq if the times that follow are wrong."
)
_RATE_CHANGED = (
    "{count} series changed to another sampling rate: {examples}. Any finer rows were merged by "
    "duplicates. Set freq to choose the step."
)
_RARE_STEPS = (
    "{count} series had lately no or hardly any rows at some times of the week: {examples}. Those "
    "times are forecast too. To skip them, leave out any rows that they have, or name the working "
    "days in freq, as in 'Mon Tue Sat'. A freq such as D or h confirms them."
)
_MOSTLY_GAPS = (
    "{count} series had a value on under 1% of the steps: {examples}. Check the times, and set "
    "freq to a longer step, or fill to zero if an absent row means 0."
)
_SENTINELS = (
    '{count} series had a number that is far from the others and often means "missing": '
    "{examples}. It was taken as a value. If it is none, add it to na_values."
)
_STRAYS = "{rows} lay far from the rest of a series, so check the year. Left out: {examples}."
_LONE_ENDS = (
    "{rows} came long after nearly all others of a series, so check the year: {examples}. "
    "The series was taken to reach that far. Correct the row, or set cutoff to forecast without it."
)
_UNFINISHED = (
    "{count} series seemed to stop partway through the last step, whose sum is then too low: "
    "{examples}. To forecast without it, leave its rows out, or set cutoff to the date of the last "
    "whole step."
)
_REPEATS = (
    "{rows} repeated a timestamp or fell on an earlier row's step: {examples}. Each step got the "
    "{duplicates} of its values. Set duplicates to mean, sum or last; or id_col or freq if the "
    "rows should stay apart."
)
_SALES = (
    "{count} series had many absent dates and never a zero, like sales without the days on which "
    "nothing was sold: {examples}. Absent rows were taken as unknown. If they are zeros, set "
    "fill to zero, and set cutoff to forecast all series from one date."
)
_ENDS = (
    "{count} series ended before the others: {examples}. Each is forecast from its own last row. "
    "If nothing was sold since, set cutoff to the last date of the export, or add a 0 on that date."
)
_LONGER_STEPS = (
    "{count} series had a longer step than most, perhaps only for having few rows: {examples}. "
    "Zeros were filled in at that step. Set freq to give all series the same."
)


class Diagnostics:
    """Shown each table of one input in turn, and then asked to report."""

    def __init__(self, requirements: Requirements, notices: Notices) -> None:
        self._requirements, self._notices = requirements, notices
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, dict[str, None]] = defaultdict(dict)  # ordered sets
        self._frequencies: Counter[Frequency] = Counter()
        self._series = self._after_cutoff = 0

    def note(self, table: SeriesTable) -> None:
        grid = table.grid
        self._series += len(table)
        if not grid.is_one_to_one:
            self._after_cutoff += int((grid.row_steps == AFTER_CUTOFF).sum())
            self._add(_STRAYS, grid.row_steps == STRAY, table.describe_row)
            self._add(_REPEATS, grid.repeats(), table.describe_row)
        self._note_sentinels(table)
        if not self._requirements.continued:
            self._note_series(table, lambda at: quoted(table.name_of(at)))
        elif "time" in table.rows:  # each row has a step of its own, so the grid shows no repeats
            repeats = (np.diff(table.rows["time"]) == 0) & (np.diff(table.row_series) == 0)
            self._add(_REPEATS, np.append(False, repeats), table.describe_row)
        if self._notices.strict:
            self._warn(table.options)

    def report(self, table: SeriesTable) -> None:
        if self._notices.wants_info:
            self._notices.inform(self._summary(table))
        if self._after_cutoff:
            self._notices.inform(f"{self._after_cutoff:,} rows after the cutoff were left out.")
        self._warn(table.options)

    def _add(self, message: str, found: Bools, describe: Callable[[int], str]) -> None:
        if len(at := found.nonzero()[0]):
            self._counts[message] += len(at)
            self._examples[message] |= dict.fromkeys(map(describe, at[:_EXAMPLES].tolist()))

    def _warn(self, options: TableOptions) -> None:
        for message, count in self._counts.items():
            examples = ", ".join(list(self._examples[message])[:_EXAMPLES])
            examples += " and others" if count > _EXAMPLES else ""
            rows = "1 row" if count == 1 else f"{count:,} rows"
            found = {"count": f"{count:,}", "rows": rows, "examples": examples}
            self._notices.warn(message.format(**found, duplicates=options.duplicates))

    def _note_sentinels(self, table: SeriesTable) -> None:
        for name, column in table.rows.items():
            if name.startswith(("value", "covariate", "joint")):
                for series, number in likely_sentinels(column, table.row_offsets).items():
                    self._counts[_SENTINELS] += 1
                    example = f"{number:.10g} in {quoted(table.name_of(series))}"
                    self._examples[_SENTINELS][example] = None

    def _note_series(self, table: SeriesTable, series: Callable[[int], str]) -> None:
        """Short requests come through here too, so a check that can find nothing is skipped."""
        layout, fills = table.layout, table.options.fill == "zero"
        points = table.panel.points
        if layout.values or layout.joint:
            self._add(_EMPTY, points == 0, series)
        if self._requirements.consecutive:
            return
        if self._notices.wants_info:
            frequencies, which = table.calendars.frequencies()
            for frequency, count in zip(frequencies, np.bincount(which).tolist(), strict=True):
                unit = WALL if frequency.unit == ELAPSED else frequency.unit  # they have one name
                self._frequencies[replace(frequency, unit=unit)] += count
        if layout.time and self._requirements.forecast:
            self._note_calendars(table, series)
        gappy = mostly_gaps(points, table.panel.lengths)
        if layout.time and not table.grid.is_one_to_one:
            gappy[self._note_ends(table, series)] = False
        self._add(_MOSTLY_GAPS, gappy, series)
        if fills:
            spans = table.calendars.spans
            self._add(_LONGER_STEPS, spans > np.median(spans), series)
        if layout.values and (fills or not table.grid.is_one_to_one):
            self._note_sales(table, series)

    def _note_calendars(self, table: SeriesTable, series: Callable[[int], str]) -> None:
        def with_step(at: int) -> str:
            return f"{series(at)} (taken as {table.time_format.name_of(calendars.frequency(at))})"

        calendars = table.calendars
        self._add(_GUESSED, calendars.guessed, series)
        self._add(_RATE_CHANGED, calendars.records["rate_changed"], with_step)
        self._add(_RARE_STEPS, calendars.records["has_rare_steps"], series)

    def _note_ends(self, table: SeriesTable, series: Callable[[int], str]) -> Ints:
        """Returns the series whose gaps a mistyped year may explain."""
        times = table.row_times
        lone = lone_ends(table.grid, times, table.row_series)
        self._add(_LONE_ENDS, lone, table.describe_row)
        if table.options.frequency and table.options.duplicates == "sum":
            self._add(_UNFINISHED, unfinished(table.grid, times), series)
        return table.row_series[lone]

    def _note_sales(self, table: SeriesTable, series: Callable[[int], str]) -> None:
        daily = table.calendars.on_wall & (table.calendars.spans >= DAY)
        if not daily.any():
            return
        values, lengths, options = table.rows["value"], table.panel.lengths, table.options
        named = any(words.key(name) in words.SALES for name in table.layout.values)
        like_sales = not (values == 0).any() and (
            named or not ((values < 0) | (values % 1 > 0)).any()
        )
        sparse = daily & (np.diff(table.row_offsets) < 0.8 * lengths)
        if options.fill == "missing" and like_sales and (named or len(table) > 1):
            self._add(_SALES, sparse, series)
        elif options.fill == "zero" and options.cutoff is None and self._requirements.forecast:
            following = table.calendars.future(lengths, 1).instants
            ends = table.calendars.times(np.arange(len(table)), lengths - 1).instants
            self._add(_ENDS, following <= ends.max(), series)

    def _summary(self, table: SeriesTable) -> str:
        layout, time_format = table.layout, table.time_format
        common = self._frequencies.most_common(4)
        counted = "{} ({:,} series)" if len(common) > 1 else "{}"
        frequencies = ", ".join(counted.format(time_format.name_of(freq), n) for freq, n in common)
        unnamed = "none" if layout.joint else "the column's name"
        ids = "the file's name" if layout.by_file else unnamed
        parts = {
            "id": listed(layout.ids) or ids,
            "time": listed(layout.time) or "the row order",
            "value": listed(layout.values or layout.joint),
            "inputs": listed(layout.covariates),
            "frequency": frequencies + (" and others" if len(self._frequencies) > 4 else ""),
            "season": ", ".join(_season_text(table.options, freq) for freq, _ in common),
            "ignored": listed(layout.ignored, shown=20),
        }
        described = "; ".join(f"{name}: {text}" for name, text in parts.items() if text)
        return f"{self._series:,} series; {described}."


def check_ids(columns: Iterable[pa.Array], notices: Notices, near_misses: bool) -> None:
    """Warn of ids that are probably slips."""
    columns = list(columns)
    if not np.logical_or.reduce([_is_filled(column) for column in columns]).all():
        notices.warn(
            "Some rows have no id, and were taken as one more series. If they belong to the id "
            "above them, as under a merged cell, fill it in."
        )
    if len(columns) > 1 and len((labels := keys_of(columns, "/")).unique()) < len(labels):
        counts = labels.value_counts()
        shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        notices.warn(
            f"Several series are named {quoted(shared[0])}, as their ids are joined by '/'. "
            "They were kept separate: tell them apart by their own id columns."
        )
    for column in columns:
        if near_misses and is_text(column.type) and len(column) <= 100_000:
            ids = column.unique()
            folded = pc.utf8_lower(pc.utf8_rtrim(pc.utf8_normalize(ids, "NFKC"), "."))
            codes = np.asarray(folded.dictionary_encode(null_encoding="encode").indices)
            if (sizes := np.bincount(codes)).max() > 1:
                alike = listed(ids.filter(codes == sizes.argmax()).to_pylist())
                notices.warn(
                    f"The ids {alike} are nearly the same, but were kept as separate series."
                )


def _is_filled(ids: pa.Array) -> Bools:
    # The length of a null becomes NaN, which is not above 0.
    filled = pc.binary_length(ids) if is_text(ids.type) else ids.is_valid()
    return np.asarray(filled) > 0


def _season_text(options: TableOptions, frequency: Frequency) -> str:
    seasons = options.seasons or (options.frequency or frequency).seasons
    if not options.seasons and (options.frequency or frequency).unit == NUMBERS:
        return "found from the values"
    return " and ".join(f"{season:g}" for season in seasons if season) or "none"
