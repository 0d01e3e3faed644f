"""What the predictors of imported models share: a fixed list of inputs, some of them predicted."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.errors import InputError, Notices
from tsbatch.model.imported_spec import InputsSpec
from tsbatch.predictors.protocol import Predictor

State = TypeVar("State")


class InputsPredictor(Predictor[State]):
    """A panel's values are the `target` column, and its covariates the model's other inputs."""

    target_input = 0
    """Which of the inputs a panel's values are."""
    predicted_inputs: tuple[int, ...] = ()
    """The input that each of `run`'s first outputs predicts."""
    _spec: InputsSpec

    def in_model_order(self, values: Float64s | float, covariates: Float64s) -> Float64s:
        return np.ascontiguousarray(np.insert(covariates, self.target_input, values, -1))

    def _choose_target(
        self, inputs: tuple[str, ...], targets: Sequence[int], wanted: Sequence[str]
    ) -> None:
        self._wanted = wanted
        self._predicted = predicted = tuple(inputs[at] for at in targets if inputs and inputs[at])
        self.target = next(iter([*wanted, *predicted]), None)
        self._output = predicted.index(self.target) if self.target in predicted else 0
        self.target_input = targets[self._output]
        self.covariates = inputs[: self.target_input] + inputs[self.target_input + 1 :]

    def _check_target(self) -> None:
        if self.target not in self._predicted:
            predicted = ", ".join(self._predicted)
            raise InputError(f"This model predicts {predicted}, and not {self.target!r}.")
        if len(self._wanted) > 1:
            raise InputError("A model with several inputs takes one target_col in each call.")

    def _check_codes(self, rows: Float64s, names: Sequence[str]) -> None:
        """`rows` has the model's inputs along its last axis."""
        for at in np.flatnonzero(self._spec.codes).tolist():
            count, column = self._spec.codes[at], rows[..., at]
            if len(odd := column[~np.isin(column, range(count)) & ~np.isnan(column)]):
                raise InputError(
                    f"The model's input {names[at] if names else at + 1!r} is the code of a "
                    f"category, a whole number from 0 to {count - 1}, and cannot be {odd[0]:g}. "
                    "Number the categories as they were numbered for training."
                )


def warn_of_gaps(notices: Notices, *inputs: Float64s) -> None:
    if missing := sum(each.size - np.count_nonzero(np.isfinite(each)) for each in inputs):
        notices.warn(
            f"{missing:,} of the model's input values are missing. An imported network cannot "
            "take a gap, so each is replaced by the last value before it, if there is one."
        )
