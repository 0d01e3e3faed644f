"""The target, covariates, holidays and joint columns of streams. Each keeps its first ones."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.errors import InputError
from tsbatch.predictors.registry import predicts_several
from tsbatch.series.categories import FIRST_CODE, MOST_CODES
from tsbatch.streams.stores.protocol import Store, damaged
from tsbatch.tables.source import listed
from tsbatch.tasks.covariates import distinct, refuse_words_among_numbers
from tsbatch.tasks.operation import Operation

Kind = TypeVar("Kind", bound=Operation[Any])

_SETTING, _VALUES = "inputs", "covariates"  # part of the state file's format
_MOST_NUMBERS, _MOST_WORDS = 2 * MOST_CODES, 1000


@dataclass(frozen=True)
class Inputs:
    covariates: tuple[str, ...]
    """Those beyond the model's own."""
    holidays: str | None
    joint: tuple[str, ...] = ()
    target: str | None = None
    """Which column its values are, if the model predicts several. Release 0.1 did not say."""

    @staticmethod
    def of(operation: Operation[Any], joint: tuple[str, ...] = ()) -> "Inputs":
        predictor = operation.predictor
        added = (name for name in predictor.covariates if name not in predictor.input_names)
        target = predictor.target if predicts_several(operation.context.model) else None
        return Inputs(tuple(added), predictor.holidays, joint, target)

    @staticmethod
    def load(store: Store, number: int) -> "Inputs":
        """`number` is from a stream's header."""
        try:
            own = store.setting(_SETTING)[number - 1] if number else ((), None, ())
            covariates, holidays, joint, *target = own
        except (IndexError, TypeError, ValueError):
            raise damaged(store.name, "a stream's covariates are missing") from None
        return Inputs(tuple(covariates), holidays, tuple(joint), *target[:1])

    def save(self, store: Store) -> int:
        """Gives the number for a stream's header."""
        if not (self.covariates or self.holidays or self.joint or self.target):
            return 0
        known = store.setting(_SETTING) or []
        own = [list(self.covariates), self.holidays, list(self.joint)]
        own += [self.target] if self.target else []
        if own not in known:
            known.append(own)
            store.set_setting(_SETTING, known)
        return int(known.index(own)) + 1

    def applied_to(self, operation: Kind, stream: str, needs_covariates: bool = False) -> Kind:
        """The operation for a stream with these inputs. What it was given must agree with them."""
        if bool(self.joint) != operation.requirements.joint:
            what = "scores several columns jointly" if self.joint else "is not a joint one"
            raise InputError(
                f"Stream {stream!r} {what}. A joint stream can only be scored, and only with "
                "joint. Choose other ids, or delete the stream and send its history again."
            )
        if self.target not in (None, target := operation.predictor.target):
            if needs_covariates or operation.context.options.target_col:
                raise InputError(
                    f"Stream {stream!r} started with {self.target!r} as its target, and is now "
                    f"given {target!r}. Give the same target_col, or choose another id."
                )
            operation = operation.for_target(str(self.target))
        given = replace(Inputs.of(operation, self.joint), target=self.target)
        if given == self:
            return operation
        names_matter, holidays = needs_covariates or given.covariates, operation.options.holidays
        differs = names_matter and given.covariates != self.covariates
        if differs or holidays not in (None, self.holidays):
            raise InputError(
                f"Stream {stream!r} started with {self}, and is now given {given}. Give the same "
                "covariates, or delete the stream and send its history again."
            )
        own = copy(operation)
        own.predictor = copy(operation.predictor)
        own.predictor.take(self.covariates, self.holidays)
        names, past_only = own.predictor.covariates, own.predictor.past_only
        own.requirements = replace(own.requirements, covariates=names, past_only=past_only)
        return own

    def __str__(self) -> str:
        names = f"the covariates {listed(self.covariates, shown=20)}"
        holidays = f"the holidays of {self.holidays}" if self.holidays else "no holidays"
        return f"{names if self.covariates else 'no covariates'} and {holidays}"


def earlier_values(store: Store) -> dict[str, Float64s]:
    """Some of the distinct values of each covariate, which tell numbers from categories."""
    return {name: np.array(own, np.float64) for name, own in (store.setting(_VALUES) or {}).items()}


def note_values(store: Store, names: tuple[str, ...], columns: Float64s) -> None:
    known = store.setting(_VALUES) or {}
    noted = dict(known)
    for name, column in zip(names, columns.T, strict=True):
        earlier = np.array(known.get(name, []), np.float64)
        values = np.append(earlier, np.setdiff1d(distinct(column), earlier))
        refuse_words_among_numbers(name, values, "in these rows")
        numbers, words = values[values < FIRST_CODE], values[values >= FIRST_CODE]
        noted[name] = [*numbers[:_MOST_NUMBERS].tolist(), *words[:_MOST_WORDS].tolist()]
    if noted != known:
        store.set_setting(_VALUES, noted)
