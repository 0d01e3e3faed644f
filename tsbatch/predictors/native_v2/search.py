"""Looking for a season that the calendar does not announce, in the values seen so far."""

import math

import numpy as np

from tsbatch.arrays import Record, Records
from tsbatch.jit import inline, jit
from tsbatch.predictors.native_v2.cycles import bins_of, is_ready, level_at, open_cycle, remember
from tsbatch.predictors.native_v2.experts import FIRST_EXPERTS, start_group, start_trials
from tsbatch.predictors.native_v2.summary import FOUND, LONG, RECENT_STEPS, SHORT
from tsbatch.series.seasons import strongest_seasons

FOUND_BINS = 64
FIRST_SEARCH = 24
_MOST_BETWEEN_SEARCHES = 1024


@inline
def keep_recent(summary: Record, archive: Record, value: float) -> None:
    """Call it before the experts start a new forecast, while their lead tells of the gap."""
    missing = min(int(summary.experts.leads[0]) - 1, RECENT_STEPS)
    for step in range(summary.age - missing, summary.age):
        archive.recent[step % RECENT_STEPS] = math.nan
    archive.recent[summary.age % RECENT_STEPS] = value


@jit
def search(summary: Record, archive: Record, phases: Records, baseline: Record) -> None:
    """Give the found cycle the strongest season up to the current step, if that is a new one."""
    summary.next_search += min(summary.next_search // 2, _MOST_BETWEEN_SEARCHES)
    if _is_explained(summary):
        return
    first = max(summary.age + 1 - RECENT_STEPS, 0)
    values = np.empty(summary.age + 1 - first)
    for at in range(len(values)):
        values[at] = archive.recent[(first + at) % RECENT_STEPS]
    season, _, strength = strongest_seasons(values)
    cycle = summary.cycles[FOUND]
    if season == cycle.season:
        summary.found_strength = strength
    if not season or season == cycle.season or _is_given(summary, season):
        return
    start = 0
    while math.isnan(values[start]):
        start += 1
    if len(values) - start < 2 * season:
        return
    bins = bins_of(season, FOUND_BINS)
    open_cycle(cycle, phases, float(season), bins, 1, first + start)
    for at in range(start, len(values)):
        if not math.isnan(values[at]):
            remember(cycle, phases, first + at, values[at], summary.origin, baseline.scratch)
    if is_ready(cycle):
        level, slope = level_at(cycle, summary.age), cycle.tilt / cycle.width
        start_group(summary.experts, FOUND + 1, cycle.season, level, slope, 1.5)
        start_trials(summary.experts, baseline.floor, summary.count, True)
        summary.found_strength = strength


@inline
def _is_explained(summary: Record) -> bool:
    """Whether the given seasons do so well that a search is not worth its time."""
    errors, plain, seasonal = summary.experts.trials[2].error, math.inf, math.inf
    for expert in range(FIRST_EXPERTS[FOUND + 1]):
        if expert < FIRST_EXPERTS[SHORT + 1]:
            plain = min(plain, errors[expert])
        else:
            seasonal = min(seasonal, errors[expert] + summary.experts.idle[expert])
    return seasonal < 0.5 * plain


@inline
def _is_given(summary: Record, season: int) -> bool:
    short, long = summary.cycles[SHORT].season, summary.cycles[LONG].season
    return bool(abs(season - short) < 1 + 0.02 * short or abs(season - long) < 1 + 0.02 * long)
