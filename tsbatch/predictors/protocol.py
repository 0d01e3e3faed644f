"""All that differs between families of models.

Grouping, backtests, alarms and streams are written once, in terms of this protocol.
"""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.scores import Residuals
from tsbatch.arrays import Float32s, Float64s, Ints, Records
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import Model
from tsbatch.predictors.rounds import GROUP_SERIES, USUAL_SLOTS, slots_to_fill
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction, Statistics
from tsbatch.series.seasons import settle_seasons

State = TypeVar("State")

USE_THE_DEFAULT = (
    "The default model can, as can any trained from it. A state file keeps the model that started "
    "it, so for streams choose a new file and send the history again."
)


class Predictor(Protocol[State]):
    """One model's way from series to jobs, and from their outputs to predictions.

    A family subclasses this, and has to write only the four abstract methods. Its `State` is all
    that is remembered of some series. A series' results must not depend on the other series, nor
    on the pieces in which it is read. Levels are percentages.

    A predictor holds no network's weights, since it is sent to other processes with each request.
    """

    # What it can do, as /v1/models lists it.
    kind: str
    tasks: tuple[str, ...] = ("forecast", "score")
    input_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()
    input_width: int
    output_width: int
    _state_size: int
    takes_tensors: bool = True
    """Whether `run` gives anything of use, even if it is not among the tasks."""
    coalesces: ClassVar[bool] = False
    """Whether its steps are so cheap that short requests gain by sharing a task."""
    draws_paths: bool = False
    """Whether it gives `Prediction.distributions`, and can `draw` from them."""
    decoded_paths: int = 0
    """The paths behind each forecast, if every step of a path is a step of the network."""
    most_series: int = GROUP_SERIES
    """How many series' state may be in memory at once."""
    slots: int = USUAL_SLOTS
    """How many its groups and rounds should fill."""

    # What it needs of a table.
    target: str | None = None
    """The column that it predicts, if the model names one."""
    covariates: tuple[str, ...] = ()
    """The columns of `Panel.covariates`."""
    needs_future: bool = False
    """Whether it needs the covariates for the steps that it forecasts."""
    past_only: tuple[str, ...] = ()
    """Those of them that it does not need there."""
    unread_mask: str = ""
    """A column that would mask rows for the model's original, and so needs a warning."""
    holidays: str | None = None
    """The region whose holidays are among those columns."""
    uses_seasons: ClassVar[bool] = False
    uses_calendar: ClassVar[bool] = False
    """Whether the covariates are followed by the columns of `tasks.calendar`."""
    uses_times: bool = False
    """Whether they are followed by each step's wall-clock time, in seconds since 1970."""
    freq: str = ""
    """The name of the frequency that it was built for, if it needs one."""
    id_width: int = 0
    """The number of `id_columns`, which come last."""
    known_ids: tuple[str, ...] = ()
    """The only series that it can take, if it cannot take any."""
    learns_covariates: ClassVar[bool] = False
    """Whether it can `take` any, as numbers or as categories."""
    step_cost: int = 0
    """What learning them adds to a step, as a number of plain steps."""
    state_cost: int = 0
    """And to a series' state, in bytes."""

    def __init__(self, model: Model, targets: Sequence[str] = (), threads: int = 1) -> None:
        """`targets` are the columns that the user asks for. `threads` may share its own work."""
        self.kind = model._spec.kind
        self.input_width, self.output_width = model._network.inputs, model._network.outputs
        self._state_size = model._network.state_size

    @abstractmethod
    def start(self, seasons: Float64s) -> State:
        """The state of series that have no values yet, from two seasons for each."""

    @abstractmethod
    def advance(self, state: State, panel: Panel, levels: Sequence[float]) -> Task[Residuals]:
        """Predict the next steps of each series of `state` one by one, and move it past them."""

    @abstractmethod
    def look_ahead(
        self, state: State, series: Ints, future: Float64s, wanted: Statistics
    ) -> Task[Prediction]:
        """Forecast some series, in rising order, and leave `state` as it is.

        `future` is as in a panel: (series, horizon, covariates).
        """

    @abstractmethod
    def arrays(self, state: State) -> list[NDArray[Any]]:
        """The state's own arrays, the network's first, with a row for each series.

        Streams store the rows in this order, as 4-byte words, and write them back into a new state.
        """

    def for_slots(self, slots: int) -> Self:
        """The same predictor, with groups and rounds that fill an engine of so many slots."""
        if slots_to_fill(slots) == self.slots:
            return self
        sized = copy(self)
        sized.slots = slots_to_fill(slots)
        return sized

    def take(self, covariates: Sequence[str], holidays: str | None) -> None:
        """Use what the user knows in advance. This is called before any state is made."""
        if holidays or not {*covariates} <= {*self.covariates}:
            wanted = "holidays" if holidays else "covariates that it was not trained with"
            raise InputError(f"This model cannot use {wanted}. {USE_THE_DEFAULT}")

    def id_columns(self, ids: Sequence[str]) -> Float64s:
        """(series, `id_width`): what it needs to know of the series' ids."""
        return np.empty((len(ids), 0))

    def draw(self, distributions: Records, normals: Float64s, shared: Float64s) -> Float64s:
        """(steps, paths) of one series, from (steps, 2, paths) standard normals.

        `shared` has what each path carries from one call to the next, and is NaN at first.
        """
        raise TypeError(f"{self.kind} models draw no paths.")

    def padding(self, state: State) -> Ints | int:
        """For each series, how many bytes at the end of its last array are unused."""
        return 0

    def find_seasons(self, values: Float64s, starts: Ints, ends: Ints, given: Float64s) -> Float64s:
        """The seasons to `start` with, for some ranges of values and their `Panel.seasons`."""
        if not self.uses_seasons:
            return np.zeros_like(given)
        return settle_seasons(values, starts, ends, given)

    def start_for(self, panel: Panel) -> State:
        offsets = panel.offsets
        return self.start(self.find_seasons(panel.values, offsets[:-1], offsets[1:], panel.seasons))

    def fast_forward(self, state: State, panel: Panel) -> Task[None]:
        """`advance`, where the predictions are not wanted. Only `look_ahead` will follow."""
        yield from self.advance(state, panel, ())

    def forecast(self, panel: Panel, wanted: Statistics) -> Task[Prediction]:
        """Forecast whole series. A family may override this to save a round of jobs."""
        state, series = self.start_for(panel), np.arange(len(panel))
        yield from self.fast_forward(state, panel)
        return (yield from self.look_ahead(state, series, panel.future, wanted))

    def start_run(self, count: int) -> Any:
        """What `run` remembers of some series, if it is to go on from one call to the next."""
        return np.zeros((count, self._state_size), np.float32)

    def run(self, panel: Panel, last: bool, memory: Any = None) -> Task[Float64s]:
        """The network's own outputs for the rows in `panel.covariates`, or each series' last."""
        keep = np.ones_like(panel.lengths) if last else None
        rows = panel.covariates.astype(np.float32)
        own = None if memory is None else np.arange(len(panel))
        outputs = yield Jobs(rows, panel.offsets[:-1], panel.lengths, None, keep, memory, own, own)
        return outputs.astype(np.float64)

    def network_rows(self, panel: Panel) -> Float32s:
        """What the bare network reads at each step, so that `tsbatch compare` can time it."""
        return np.column_stack([panel.values, panel.covariates]).astype(np.float32)

    # Errors and warnings come from these checks, not from a task, which requests may share.

    def require(self, task: str) -> None:
        if task not in self.tasks:
            raise InputError(
                f"{task} is not for {self.kind} models: use {' or '.join(self.tasks)}."
            )

    def check_levels(
        self, levels: Sequence[float], quantiles: Sequence[float], notices: Notices
    ) -> None:
        """Called with those of a forecast's intervals, and the quantiles that it also gives."""
        return

    def check_history(self, panel: Panel, notices: Notices) -> None:
        """Called with the steps that are about to be scored, or forecast from."""
        return

    def check_score(self, lengths: Ints, notices: Notices) -> None:
        """Called with the lengths of whole series to score, and so not for a stream's pieces."""
        return

    def check_forecast(self, lengths: Ints, future: Float64s, notices: Notices) -> None:
        """Called with the lengths of the histories to forecast from, where those are known."""
        if future.size and np.isnan(future).any():
            raise InputError("A covariate is null within the horizon. Fill it in.")

    def check_run(self, panel: Panel, notices: Notices, is_piece: bool) -> None:
        """Called with the panel for `run`."""
        return
