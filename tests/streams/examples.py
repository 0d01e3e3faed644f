"""Series and models for the tests of streams."""

from functools import cache

import numpy as np
import pandas as pd

from tests.networks import dense, gru, lstm
from tsbatch import Model
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.native_spec import NativeSpec
from tsbatch.model.network import Network
from tsbatch.predictors.native_v1.distribution import OUTPUTS
from tsbatch.predictors.native_v1.fold import row_width


def hourly(hours, ids=("a", "b"), seed=0):
    """Rows interleaved by time."""
    rng = np.random.default_rng(seed)
    steps = np.arange(hours).repeat(len(ids))
    return pd.DataFrame(
        {
            "unique_id": list(ids) * hours,
            "ds": pd.Timestamp("2026-01-01").as_unit("us") + pd.to_timedelta(steps, "h"),
            "y": 20 + 5 * np.sin(steps * np.pi / 12) + rng.normal(0, 0.5, len(steps)),
            "price": rng.uniform(1, 2, len(steps)),
        }
    )


def _model(cell, inputs, outputs, spec):
    rng = np.random.default_rng(0)
    return Model(Network(inputs, (cell(rng, inputs, 5), dense(rng, 5, outputs))), spec)


def _imported(inputs=("y",), **usage):
    scaling = {"input_center": (20.0,) * len(inputs), "input_scale": (5.0,) * len(inputs)}
    scaling |= {"output_center": (20.0,), "output_scale": (5.0,)}
    spec = ImportedSpec(inputs, predicts="next", targets=(0,), **scaling, **usage)
    return _model(lstm, len(inputs), 1, spec)


def of_a_named_column():
    return _imported(("temperature",))


def of_both_columns():
    spec = ImportedSpec(("y", "price"), ("y", "price"), "next", (0, 1))
    return _model(lstm, 2, 2, spec)


MODELS = {
    "bundled": Model.load,
    "covariates": cache(
        lambda: _model(gru, row_width(1), OUTPUTS, NativeSpec(1, ("price",), (1.5,), (0.3,)))
    ),
    "imported": cache(_imported),
    "windowed": cache(lambda: _imported(("y", "price"), window=6)),
}
