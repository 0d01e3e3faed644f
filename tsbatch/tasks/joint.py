"""The value columns of one id as series of their own, which is how a model reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.joint import MOST_COLUMNS
from tsbatch.arrays import offsets_of, ranges
from tsbatch.errors import InputError, Notices
from tsbatch.predictors.protocol import Predictor
from tsbatch.series.panel import Panel


def check_model(predictor: Predictor[Any]) -> None:
    if predictor.target and predictor.covariates:
        raise InputError(
            "joint runs the model on each column alone, but this one reads several columns and "
            "already judges each by the others. Leave joint out, and choose one with target_col."
        )
    if predictor.known_ids:
        raise InputError("joint would give every column of an id one scaler. Leave joint out.")


def check_columns(names: Sequence[str], notices: Notices, is_continued: bool = False) -> None:
    if len(names) > MOST_COLUMNS:
        raise InputError(
            f"joint takes up to {MOST_COLUMNS:,} value columns, and there are {len(names):,}. "
            "Choose some with target_col."
        )
    if len(names) == 1 and not is_continued:
        notices.warn(
            f"joint found only one value column, {names[0]!r}. It joins the columns of an id, so "
            "give each metric a column, as DataFrame.pivot does."
        )


def state_cost(width: int) -> int:
    """The bytes of two matrices."""
    return 16 * width * width


def renumbered(blame: NDArray[np.int16], old: Sequence[str], new: Sequence[str]) -> NDArray[Any]:
    """For other columns, which include all that had a value."""
    numbers = {name: number for number, name in enumerate(new, 1)}
    return np.array([0, *(numbers.get(name, 0) for name in old)], np.int16)[blame]


def by_column(panel: Panel, width: int) -> Panel:
    """Each series becomes `width` in a row, from the first columns of its covariates.

    They share its seasons, so none is taken from the values.
    """
    if not width:
        return panel
    lengths = panel.lengths.repeat(width)
    steps = ranges(panel.offsets[:-1].repeat(width), lengths)
    values = panel.covariates[steps, np.tile(np.arange(width), len(panel)).repeat(lengths)]
    seasons = np.nan_to_num(panel.seasons).repeat(width, axis=0)
    return Panel(values, offsets_of(lengths), seasons, panel.covariates[:, width:][steps])
