"""All that is remembered of some series in order to score them, and the loops that do so."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.alarms import ALARM
from tsbatch.anomalies.incidents import TRACKER, onset, track
from tsbatch.anomalies.joint import BLAMED, judge_together, new_joint
from tsbatch.anomalies.scale import DEFAULT_THRESHOLD, MISSING, NO_REASON
from tsbatch.anomalies.scores import Residuals, Scores
from tsbatch.anomalies.severity import SEVERITY, judge, judge_gap
from tsbatch.arrays import Bools, Float64s, Ints, Records, offsets_of
from tsbatch.jit import jit
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction


class Observations(NamedTuple):
    """A panel's values, with all the fields of `Residuals` that scores need."""

    values: Float64s
    centre: Float64s
    z: Float64s
    grain: Float64s
    effect: Float64s
    pattern: Float64s
    long_pattern: Float64s
    first_season: Bools
    first_weekend: Bools
    keeps_spikes: bool

    @staticmethod
    def of(values: Float64s, given: Residuals) -> "Observations":
        def filled(arrays: tuple[Any, ...], kind: type) -> list[Any]:
            return [np.zeros(len(values), kind) if each is None else each for each in arrays]

        centre = given.expected.median if given.centre is None else given.centre
        numbers = filled((given.grain, given.effect, given.pattern, given.long_pattern), np.float64)
        flags = filled((given.first_season, given.first_weekend), np.bool_)
        steps = values, np.ascontiguousarray(centre), given.z, *numbers, *flags
        return Observations._make([*steps, given.keeps_spikes])


class Judged(NamedTuple):
    severity: Float64s
    reason: NDArray[np.int8]
    """NO_REASON where the model expected nothing."""

    @staticmethod
    def empty(steps: int) -> "Judged":
        return Judged(np.zeros(steps), np.full(steps, NO_REASON, np.int8))


class Detector:
    """For `count` series, or with a `width` for so many sets of columns that are scored jointly."""

    def __init__(self, count: int, width: int = 0) -> None:
        series = count * max(width, 1)
        self.alarms, self.severities = np.zeros(series, ALARM), np.zeros(series, SEVERITY)
        self.trackers, self._width = np.zeros(count, TRACKER), width
        self.joint = new_joint(count, width) if width else ()

    def score(
        self, panel: Panel, residuals: Residuals, threshold: Float64s | float | None
    ) -> Scores:
        """Move past a panel's steps. Joint columns are series that follow each other in it.

        There is one threshold for all steps, or one for each.
        """
        seen, judged = Observations.of(panel.values, residuals), Judged.empty(len(panel.values))
        _judge(
            self.severities, self.alarms, panel.offsets, panel.seasons[:, 0].copy(), seen, judged
        )
        offsets, holds = panel.offsets, self.alarms
        expected, nll = residuals.expected, residuals.nll
        blame = np.empty((0, len(nll)), np.int16)
        if self.joint:
            offsets, holds = offsets_of(panel.lengths[:: self._width]), self.joint[0]
            steps, own = int(offsets[-1]), judged
            judged, blame = Judged.empty(steps), np.full((BLAMED, steps), -1, np.int16)
            judge_together(*self.joint, offsets, seen, own, judged, blame)
            expected, nll = Prediction.empty(steps, 0), np.full(steps, np.nan)

        level = np.array(DEFAULT_THRESHOLD if threshold is None else threshold, np.float64, ndmin=1)
        score, incident = np.empty(len(nll)), np.empty(len(nll), np.int32)
        goes_on = np.empty(len(nll), np.bool_)
        _find_incidents(self.trackers, holds, offsets, judged, level, score, incident, goes_on)
        details = judged.severity, incident, judged.reason, goes_on, blame + 1
        return Scores(expected, score, score >= level, nll, *details)


@jit
def _judge(
    states: Records, alarms: Records, offsets: Ints, seasons: Float64s, seen: Any, judged: Any
) -> None:
    for series in range(len(states)):
        state, alarm = states[series], alarms[series]
        for at in range(offsets[series], offsets[series + 1]):
            if not math.isfinite(seen.values[at]):
                judged.severity[at], judged.reason[at] = judge_gap(state), MISSING
            elif not math.isnan(seen.z[at]):
                judged.severity[at], judged.reason[at] = judge(
                    state, alarm, seen, at, seasons[series]
                )


@jit
def _find_incidents(
    trackers: Records,
    holds: Records,
    offsets: Ints,
    judged: Any,
    thresholds: Float64s,
    score: Float64s,
    incident: NDArray[np.int32],
    goes_on: Bools,
) -> None:
    """Each step's own reason in `judged` gives way to that of its incident."""
    for series in range(len(trackers)):
        tracker: Any = trackers[series]
        for at in range(offsets[series], offsets[series + 1]):
            severity, reason = judged.severity[at], judged.reason[at]
            threshold = thresholds[min(at, len(thresholds) - 1)]
            if reason == MISSING:
                score[at] = math.nan
            elif reason == NO_REASON:
                score[at] = 0.0
            else:
                score[at] = onset(holds[series], severity, threshold)
            is_part = track(tracker, severity, reason, threshold)
            incident[at], goes_on[at] = tracker.number * is_part, tracker.is_open
            judged.reason[at] = tracker.reason if is_part else NO_REASON
