"""What the file of a forecasting library's model records besides its graph."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from tsbatch.errors import InputError
from tsbatch.model.graph.graph import Graph
from tsbatch.model.imported_spec import InputsSpec, check_window
from tsbatch.model.network import Network

Distribution: TypeAlias = Literal[
    "point",
    "quantiles",
    "normal",  # location, scale
    "laplace",  # the same
    "student_t",  # degrees of freedom, location, scale
    "poisson",  # rate
    "negative_binomial",  # count, mean
]
HistoryScaling: TypeAlias = Literal["", "standard", "minmax", "maxabs"]
Period: TypeAlias = Literal["s", "min", "h", "D", "W", "M", "Q", "Y"]


@dataclass(frozen=True)
class ForecasterSpec(InputsSpec):
    """A model that forecasts from a window of the past, and from what is known of the future.

    Its graph reads "past", a window, and "future", the steps ahead. Both have a column for each of
    `inputs` and then each of `time_features`, and are NaN where nothing is known. It gives "next",
    the distribution's parameters for one step, target by target. And it gives either "steps", the
    same for every step ahead, or "paths", drawn from the random keys in the rows of "keys".
    """

    kind = "forecaster"

    library: str = ""
    inputs: tuple[str, ...] = ()
    """The targets, and then the covariates that are past, future and static."""
    counts: tuple[int, ...] = ()
    """How many there are of those four."""
    has_names: bool = True
    """False if the library did not record the names, so that these are made up."""
    time_features: tuple[str, ...] = ()
    period: Period = "s"
    """Those features are of the period that a time lies in, and of its last day if it has many."""
    period_end: int = 0
    """The weekday that ends a week, or the month that ends a quarter or a year, from 0."""
    window: int = 1
    takes_short: bool = False
    """Whether it forecasts a series that is shorter than the window."""
    takes_gaps: bool = False
    """Whether the graph deals with a missing target. If not, it gets the last known value."""
    blinding_gap: int = 0
    """If it takes gaps, it has no forecast after so many missing targets in a row."""
    head: int | None = None
    """The steps that it gives at once, if that is a fixed number."""
    longest: int | None = None
    """The longest horizon. One beyond the head is reached by reading forecasts as history."""
    distribution: Distribution = "point"
    probabilities: tuple[float, ...] = ()
    """Of the quantiles, in rising order."""
    paths: int = 0
    """How many to draw for a forecast, if it draws any."""
    history_scaling: HistoryScaling = ""
    """How the first `scaled` inputs are scaled by all of their series' values so far."""
    scaled: int = 0
    least_spread: float = 0.0
    """An input with no more spread than this counts as constant there, and has a scale of 1."""
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    """After that, the first inputs become `(value - center) / scale`."""
    unread_mask: str = field(default="", compare=False)
    """A column with which the library, but not the graph, leaves rows out of a window's scale."""
    freq: str = field(default="", compare=False)
    """The name of the frequency that its lags and time features are for, if it has any."""

    def check(self, network: Network) -> None:
        raise InputError("The model lacks its graph. Import it again.")

    def check_graph(self, graph: Graph) -> None:
        width = len(self.inputs) + len(self.time_features)
        check_window(self.window, width)
        self.check_inputs(len(self.inputs))
        if not (
            graph.shape == (self.window, width)
            and sum(self.counts) == len(self.inputs)
            and self.distribution in get_args(Distribution)
            and self.history_scaling in get_args(HistoryScaling)
            and self.period in get_args(Period)
        ):
            raise InputError("The model's columns do not fit its graph. Import it again.")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.inputs[self.counts[0] :]

    @property
    def name(self) -> str:
        return self.library
