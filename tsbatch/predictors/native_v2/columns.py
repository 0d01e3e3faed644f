"""What the columns of a panel hold for this family, and how a regression lays them out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsbatch.arrays import Float64s, offsets_of
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.native_v2.effects.fold import Layout
from tsbatch.predictors.native_v2.effects.selection import DETAIL, MAIN
from tsbatch.predictors.native_v2.effects.terms import MOST_TERMS
from tsbatch.predictors.native_v2.features import FEATURES

PER_TRAINED = 3
"""The network's inputs for a covariate that it was trained with."""

_TERMS_OF_A_COVARIATE, _TERMS_OF_ALL = 20, 256

_HOLIDAY_DOUBTS = (
    (MAIN + 1, MAIN, DETAIL, DETAIL, DETAIL, DETAIL),
    (MAIN + 1,) * MOST_TERMS,
    *[(DETAIL, MAIN + 1)] * 4,
    (DETAIL,) * MOST_TERMS,
)
"""For each of `holidays.COLUMNS`. A holiday most likely makes a day like the quietest one."""


@dataclass(frozen=True)
class Columns:
    """The covariates come first, then any holidays, and last each step's day and UTC offset."""

    covariates: int = 0
    holidays: bool = False
    means: tuple[float, ...] = ()
    """Of the first covariates, which the network was trained to read."""
    scales: tuple[float, ...] = ()

    @staticmethod
    def of(spec: NativeSpec) -> "Columns":
        standard = spec.covariate_means, spec.covariate_scales
        return Columns(len(spec.covariates), bool(spec.holidays), *standard)

    @property
    def count(self) -> int:
        """Without the last two."""
        return self.covariates + self.holidays * len(_HOLIDAY_DOUBTS)

    @property
    def row_width(self) -> int:
        return FEATURES + PER_TRAINED * len(self.means)

    @property
    def most_categories(self) -> int:
        return min(_TERMS_OF_A_COVARIATE, max(_TERMS_OF_ALL // max(self.covariates, 1), 2))

    @property
    def terms(self) -> int:
        return len(self.layout.doubts)

    @cached_property
    def standard(self) -> Float64s:
        return np.array([self.means, self.scales])

    @cached_property
    def layout(self) -> Layout:
        width = self.most_categories
        doubts = [(MAIN, *[DETAIL] * (width - 1))] * self.covariates
        warns = [1.0, *[0.0] * (width - 1)] * self.covariates
        if self.holidays:
            doubts += _HOLIDAY_DOUBTS
            warns += [1.0, *[0.0] * (sum(map(len, _HOLIDAY_DOUBTS)) - 1)]
        offsets = offsets_of(np.array(list(map(len, doubts)), np.int64))
        return Layout(offsets, np.array([one for own in doubts for one in own]), np.array(warns))
