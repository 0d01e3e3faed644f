"""Checks of covariates that may be categories, against the values that they had before."""

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.errors import InputError, Notices
from tsbatch.series.categories import FIRST_CODE, MOST_CODES, has_categories, with_owners
from tsbatch.series.panel import Panel
from tsbatch.tables.future import describe_step
from tsbatch.tables.table import SeriesTable


def distinct(column: Float64s) -> Float64s:
    return np.unique(column[~np.isnan(column)])


def refuse_words_among_numbers(name: str, values: Float64s, where: str) -> None:
    """`values` are distinct."""
    words = int(np.count_nonzero(values >= FIRST_CODE))
    if words and len(values) - words > max(words, MOST_CODES):
        raise InputError(
            f"The covariate {name!r} is a number, but has a word {where}. Correct it, or name it "
            "in na_values to make it a missing value."
        )


def check_history(names: tuple[str, ...], panel: Panel, notices: Notices) -> None:
    for name, column in zip(names, panel.covariates.T, strict=False):
        if has_categories(column):
            refuse_words_among_numbers(name, distinct(column), "in some rows")
            continue
        seen = ~np.isnan(panel.values)
        if 2 * (blanks := np.count_nonzero(np.isnan(column) & seen)) > max(seen.sum(), MOST_CODES):
            notices.warn(
                f"The covariate {name!r} is blank for {blanks:,} of {seen.sum():,} values, and "
                "keeps its last known value there. If a blank means no, fill in 0."
            )


def check_future(
    names: tuple[str, ...], table: SeriesTable, future: Float64s, notices: Notices
) -> None:
    """Among categories, a blank means none of them."""
    horizon = future.shape[1]
    for at, name in enumerate(names):
        column = future[:, :, at].ravel()
        past = table.earlier_covariates.get(name, table.panel.covariates[:, at])
        if has_categories(past):
            if name in table.earlier_covariates:  # streams keep one list for them all
                is_known = np.isin(column, distinct(past))
            else:
                planned = with_owners(column, np.full(len(table), horizon))
                is_known = np.isin(planned, with_owners(past, table.panel.lengths))
            is_new = (column != 0) & ~np.isnan(column) & ~is_known
            if is_new.any():
                notices.warn(
                    f"The covariate {name!r} has a category that its history lacks, first for "
                    f"{describe_step(table, int(is_new.argmax()), horizon)}. It has no effect. "
                    "Check its spelling."
                )
        elif (is_odd := ~(column < FIRST_CODE)).any():
            where = describe_step(table, int(is_odd.argmax()), horizon)
            if has_categories(column) and len(distinct(past)) < 2:
                notices.warn(f"The covariate {name!r} has no history to learn from for {where}.")
            elif np.isnan(column[is_odd][0]):
                raise InputError(f"The future has no value of {name!r} for {where}. Fill it in.")
            else:
                raise InputError(
                    f"The covariate {name!r} is a number in the history, but a word for {where}."
                )
