"""A user's series as training episodes, with the end of each held out to validate on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from tsbatch.arrays import Float64s, Ints, offsets_of, ranges
from tsbatch.errors import InputError
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.native_v2.support import FEW_POINTS
from tsbatch.series.categories import has_categories
from tsbatch.series.panel import Panel
from tsbatch.series.seasons import settle_seasons
from tsbatch.tasks.evaluate import Windows
from tsbatch.training.batches import HORIZONS, STRIDE, Episode

_WANTED_WINDOWS = 200
_MOST_HELD_OUT = 0.15
"""The share of a series that may be held out, though one window always is."""
_VALIDATION_STEPS = 400_000
_LONGEST_HISTORY = 20_000
_LIVE_STEPS = 8 * STRIDE


@dataclass(frozen=True)
class Split:
    panel: Panel
    horizon: int
    lengths: Ints
    """How much of each series may be trained on."""

    @staticmethod
    def of(panel: Panel, horizon: int) -> "Split":
        panel = _up_to_last_values(panel)
        lengths, starts = panel.lengths, panel.offsets[:-1]
        if not len(panel) or int(lengths.max()) < 2 * horizon + FEW_POINTS + 1:
            raise InputError(
                f"Training for a horizon of {horizon} needs a series of at least "
                f"{2 * horizon + FEW_POINTS + 1} steps, as the end of each is held out to validate "
                "on. Lower the horizon, or use the bundled model, which needs no training."
            )
        affordable = (_MOST_HELD_OUT * lengths / horizon).astype(np.int64)
        windows = affordable.clip(1, -(-_WANTED_WINDOWS // len(panel)))
        kept = lengths - horizon * np.where(lengths > 2 * horizon + FEW_POINTS, windows, 0)
        seasons = settle_seasons(panel.values, starts, starts + kept, panel.seasons)
        return Split(Panel(panel.values, panel.offsets, seasons, panel.covariates), horizon, kept)

    def spec(
        self, start: NativeSpec, covariates: tuple[str, ...], holidays: str | None
    ) -> NativeSpec:
        """Covariates that are new to `start` are standardised by the training part alone."""
        means, scales = list(start.covariate_means), list(start.covariate_scales)
        for at in range(len(means), len(covariates)):
            name, column = covariates[at], self.panel.covariates[:, at]
            if np.array_equal(column, self.panel.values, equal_nan=True):
                raise InputError(
                    f"The covariate {name!r} is the series itself, which is not known in advance. "
                    "Leave it out."
                )
            known = column[ranges(self.panel.offsets[:-1], self.lengths)]
            if has_categories(known):  # they are for the regression alone
                known = np.unique(known, return_inverse=True)[1].astype(np.float64)
            known = known[np.isfinite(known)]
            if not len(known) or known.min() == known.max():
                raise InputError(
                    f"The covariate {name!r} never changes in the part that is trained on, so "
                    "nothing can be learnt from it. Leave it out."
                )
            if not 1e-150 < np.ptp(known) < 1e150:
                raise InputError(f"The covariate {name!r} is too large or too small. Rescale it.")
            means.append(float(known.mean()))
            scales.append(float(known.std()))
        return NativeSpec(start.features, covariates, tuple(means), tuple(scales), holidays)

    def validation(self, seed: int) -> Windows:
        """The held-out windows, of a sample of the series where all would take too long."""
        panel, held_out = self.panel, self.panel.lengths - self.lengths
        order = np.random.default_rng(seed).permutation(np.flatnonzero(held_out))
        sizes = np.minimum(self.lengths[order], _LONGEST_HISTORY) + held_out[order]
        count = int(np.searchsorted(sizes.cumsum(), _VALIDATION_STEPS)) + 1
        order, sizes = order[:count], sizes[:count]
        sample = panel.pieces(panel.offsets[order + 1] - sizes, sizes, panel.seasons[order])
        windows = held_out[order] // self.horizon
        series = np.repeat(np.arange(len(order)), windows)
        cuts = sizes[series] + self.horizon * ranges(-windows, windows)
        return Windows.of(sample, series, cuts, self.horizon)

    def episodes(self, seed: int) -> Iterator[Episode]:
        """Random stretches of the training part. A series' odds are the root of its length."""
        rng, panel = np.random.default_rng(seed), self.panel
        odds = np.sqrt(np.maximum(self.lengths - FEW_POINTS, 0))
        for series in cycle(rng.choice(len(panel), 1 << 20, p=odds / odds.sum())):
            short, long = panel.seasons[series].tolist()
            # Forks stop at the longest of HORIZONS, so one episode in twenty hides a longer gap.
            far = self.horizon if self.horizon > HORIZONS[-1] and rng.random() < 0.05 else 0
            length, live = int(self.lengths[series]), _LIVE_STEPS + min(self.horizon, HORIZONS[-1])
            # Windows that overhang the start are cut short, and those past the end pulled back.
            first = min(int(rng.integers(-STRIDE, max(length - live // 2, STRIDE))), length - live)
            first = max(first, int(rng.integers(STRIDE)) * (length > 2 * STRIDE))
            start = max(first - int(min(max(40 * short, 5 * long, 400), 6000)), 0)
            offset = int(panel.offsets[series])
            span = slice(offset + start, offset + min(first + live + far, length))
            values = panel.values[span]
            shown = _hidden(values, first - start + 2 * STRIDE) if far else values
            columns = panel.covariates[span]
            yield Episode(values, shown, columns, (short, long), first - start, self.horizon)


def _up_to_last_values(panel: Panel) -> Panel:
    """Drop each series' trailing missing values, since they cannot be validated on."""
    starts, known = panel.offsets[:-1], np.append(-1, np.flatnonzero(~np.isnan(panel.values)))
    lengths = np.maximum(known[np.searchsorted(known, panel.offsets[1:]) - 1] + 1 - starts, 0)
    steps = ranges(starts, lengths)
    return Panel(panel.values[steps], offsets_of(lengths), panel.seasons, panel.covariates[steps])


def _hidden(values: Float64s, start: int) -> Float64s:
    shown = values.copy()
    shown[start:] = np.nan
    return shown
