"""A scaler for each series, around any predictor of an imported model."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.scores import Residuals
from tsbatch.arrays import Float32s, Float64s, Ints, Records
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.model.imported_spec import InputsSpec
from tsbatch.predictors.inputs import InputsPredictor
from tsbatch.predictors.protocol import Predictor
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import UNBOUNDED, Prediction, Statistics


class ScaledBySeries(Predictor[Any]):
    """The last column of every step says which scaler is its series'."""

    def __init__(self, inner: InputsPredictor[Any], spec: InputsSpec) -> None:
        self._adopt(inner)
        self.known_ids, self.id_width = spec.series, inner.id_width + 1
        self._places, self._scaling = spec.series_places, spec.series_scaling

    def id_columns(self, ids: Sequence[str]) -> Float64s:
        places = self._places
        if unknown := [name for name in ids if name not in places]:
            raise InputError(
                f"The model has a scaler for each series, such as {self.known_ids[0]!r}, but none "
                f"for {unknown[0]!r}. Use the same ids, or import it again with a scaler for each."
            )
        return np.column_stack([self._inner.id_columns(ids), [places[name] for name in ids]])

    def start(self, seasons: Float64s) -> Any:
        return self._inner.start(seasons)

    def advance(self, state: Any, panel: Panel, levels: Sequence[float]) -> Task[Residuals]:
        scaled, (center, scale) = self._scaled_panel(panel)
        found = yield from self._inner.advance(state, scaled, levels)
        return Residuals(found.expected.rescaled(center, scale), found.z, found.nll + np.log(scale))

    def fast_forward(self, state: Any, panel: Panel) -> Task[None]:
        return self._inner.fast_forward(state, self._scaled_panel(panel)[0])

    def look_ahead(
        self, state: Any, series: Ints, future: Float64s, wanted: Statistics
    ) -> Task[Prediction]:
        scaled, target = self._scaled_covariates(future, self.needs_future)
        wanted = replace(wanted, bounds=UNBOUNDED)  # they are not in the scaled units
        prediction = yield from self._inner.look_ahead(state, series, scaled, wanted)
        return prediction.rescaled(*target.reshape(2, -1))

    def arrays(self, state: Any) -> list[NDArray[Any]]:
        return self._inner.arrays(state)

    def draw(self, distributions: Records, normals: Float64s, shared: Float64s) -> Float64s:
        return self._inner.draw(distributions, normals, shared)

    def run(self, panel: Panel, last: bool, memory: Any = None) -> Task[Float64s]:
        center, scale = self._scaling[:, panel.covariates[:, -1].astype(np.int64)]
        rows = (panel.covariates[:, :-1] - center) / scale
        outputs = yield from self._inner.run(replace(panel, covariates=rows), last)
        rows_of, inputs = (
            panel.offsets[1:] - 1 if last else slice(None),
            [*self._inner.predicted_inputs],
        )
        outputs[:, : len(inputs)] *= scale[rows_of][:, inputs]
        outputs[:, : len(inputs)] += center[rows_of][:, inputs]
        return outputs

    def network_rows(self, panel: Panel) -> Float32s:
        return self._inner.network_rows(panel)

    def for_slots(self, slots: int) -> Self:
        sized = copy(super().for_slots(slots))
        sized._inner = self._inner.for_slots(slots)
        return sized

    def take(self, covariates: Sequence[str], holidays: str | None) -> None:
        inner, own = copy(self._inner), (self.known_ids, self.id_width)
        inner.take(covariates, holidays)
        self._adopt(inner)
        self.known_ids, self.id_width = own

    def require(self, task: str) -> None:
        self._inner.require(task)

    def check_levels(
        self, levels: Sequence[float], quantiles: Sequence[float], notices: Notices
    ) -> None:
        self._inner.check_levels(levels, quantiles, notices)

    def check_history(self, panel: Panel, notices: Notices) -> None:
        self._inner.check_history(panel, notices)

    def check_score(self, lengths: Ints, notices: Notices) -> None:
        self._inner.check_score(lengths, notices)

    def check_forecast(self, lengths: Ints, future: Float64s, notices: Notices) -> None:
        self._inner.check_forecast(lengths, future, notices)

    def check_run(self, panel: Panel, notices: Notices, is_piece: bool) -> None:
        if panel.covariates.shape[1] == self.input_width:
            raise InputError(
                "This model has a scaler for each series, and a tensor has no ids. Use /v1/run."
            )
        rows = panel.covariates[:, :-1]
        self._inner.check_run(replace(panel, covariates=rows), notices, is_piece)

    def _adopt(self, inner: InputsPredictor[Any]) -> None:
        """It can do what the inner predictor can, and needs the same of a table."""
        vars(self).update({name: v for name, v in vars(inner).items() if not name.startswith("_")})
        self._inner = inner

    def _scaled_panel(self, panel: Panel) -> tuple[Panel, Float64s]:
        covariates, target = self._scaled_covariates(panel.covariates, True)
        values = (panel.values - target[0]) / target[1]
        return replace(panel, values=values, covariates=covariates), target

    def _scaled_covariates(self, rows: Float64s, has_inputs: bool) -> tuple[Float64s, Float64s]:
        """The rows without their last column, and the target's center and scale for each."""
        scaling, at = self._scaling[:, rows[..., -1].astype(np.int64)], self._inner.target_input
        scaled = rows[..., :-1].copy()
        if has_inputs:
            center, scale = np.delete(scaling, at, -1)
            own = scaled[..., : len(self.covariates)]
            own[:] = (own - center) / scale
        return scaled, scaling[..., at]
