"""A whole family of models in one file: the last value, plus a change that a network predicts."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from tests.networks import dense, gru
from tsbatch import Model
from tsbatch.anomalies.scores import Residuals
from tsbatch.engine.jobs import Jobs
from tsbatch.model.file import SPECS
from tsbatch.model.network import Network
from tsbatch.model.spec import Spec
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.registry import FAMILIES
from tsbatch.series.prediction import Prediction


@dataclass(frozen=True)
class ToySpec(Spec):
    kind = "toy"

    spread: float = 1.0


@dataclass
class ToyState:
    network: np.ndarray
    last: np.ndarray
    """(series, 2): the last value, and the change that the network expects next."""


class ToyPredictor(Predictor[ToyState]):
    """It takes no gaps, which keeps it short."""

    def __init__(self, model, targets=(), threads=1):
        super().__init__(model)
        self.spread, self.state_size = model._spec.spread, model._network.state_size

    def start(self, seasons):
        count = len(seasons)
        return ToyState(np.zeros((count, self.state_size), np.float32), np.zeros((count, 2)))

    def advance(self, state, panel, levels):
        series = np.flatnonzero(panel.lengths)
        starts, ends = panel.offsets[series], panel.offsets[series + 1]
        previous = np.roll(panel.values, 1)
        previous[starts] = state.last[series, 0]
        rows = (panel.values - previous)[:, None].astype(np.float32)
        outputs = yield Jobs(
            rows, starts, ends - starts, states=state.network, load=series, save=series
        )
        changes = np.roll(outputs[:, 0].astype(float), 1)
        changes[starts] = state.last[series, 1]
        state.last[series] = np.column_stack([panel.values, outputs])[ends - 1]
        z = (panel.values - previous - changes) / self.spread
        return Residuals(self.around(previous + changes, levels, False), z, z**2 / 2)

    def look_ahead(self, state, series, future, wanted):
        yield from ()
        last, change = state.last[series].T
        line = last[:, None] + change[:, None] * np.arange(1, future.shape[1] + 1)
        return self.around(line.ravel(), wanted.levels, wanted.mean)

    def arrays(self, state):
        return [state.network, state.last]

    def around(self, median, levels, mean):
        reach = self.spread * np.array(
            [NormalDist().inv_cdf(0.5 + level / 200) for level in levels]
        )
        return Prediction(
            median, median - reach[:, None], median + reach[:, None], median if mean else None
        )


SPECS[ToySpec.kind] = ToySpec
FAMILIES[ToySpec.kind, 1] = ToyPredictor


def toy_model():
    rng = np.random.default_rng(0)
    return Model(Network(1, (gru(rng, 1, 6), dense(rng, 6, 1))), ToySpec(spread=2.0))


if __name__ == "__main__":  # the command line, with this family
    import tests.toy_family  # noqa: F401  (so that worker processes can import its classes)
    from tsbatch.cli.app import main

    main()
