from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts import time_feature
from gluonts.torch import DeepAREstimator, distributions
from gluonts.transform import LastValueImputation

import tsbatch
from tests.libraries.support import (
    HORIZON,
    TRAINER,
    assert_same,
    assert_same_law,
    assert_works_everywhere,
    imported,
    our_paths,
    panel,
)
from tsbatch import InputError, Model
from tsbatch.model.importers.libraries.gluonts_lags import default_lags

COVARIATES = {
    "num_feat_dynamic_real": 1,
    "num_feat_static_cat": 1,
    "cardinality": [3],
    "num_feat_static_real": 1,
}
INPUTS = ["y", "known", "kind", "size"]
FREQUENCIES = "s 5s 30S min 5min 7min 10T 30min h 2H 5h D 2D B 3B W W-MON 2W M 2ME MS Q QS-DEC Y A"
PERIODS = {"MS": "M", "QS": "Q", "QE": "Q", "YS": "Y"}


def entries(df, future, freq):
    return [
        {
            "start": pd.Period(rows.ds.iloc[0], freq),
            "target": rows.y.to_numpy(),
            "feat_dynamic_real": [pd.concat([rows, future[future.unique_id == name]]).known],
            "feat_static_cat": rows.kind[:1].to_numpy(),
            "feat_static_real": rows["size"][:1].to_numpy(),
        }
        for name, rows in df.groupby("unique_id")
    ]


def trained(df, future, freq="h", **options):
    trainer = TRAINER | {"max_epochs": 1}
    estimator = DeepAREstimator(
        freq, HORIZON, hidden_size=9, num_batches_per_epoch=2, trainer_kwargs=trainer, **options
    )
    predictor = estimator.train(entries(df, future[:0], freq))
    with torch.no_grad():
        for weights in predictor.prediction_net.parameters():
            weights *= 3  # so that feedback shows
    Path("saved").mkdir()
    predictor.serialize(Path("saved"))
    return predictor


def their_paths(predictor, data, count):
    predictor.prediction_net.model.num_parallel_samples = count
    return np.array([forecast.samples for forecast in predictor.predict(data)])


@pytest.mark.parametrize("covariates", [False, True])
@pytest.mark.parametrize("output", ["StudentT", "Normal", "Laplace", "Poisson", "NegativeBinomial"])
def test_paths_follow_the_librarys_law(output, covariates):
    df, future = panel((70, 800, 40), counts=True)
    df.loc[[30, 31, 67], "y"] = np.nan
    options = {"distr_output": getattr(distributions, f"{output}Output")()}
    predictor = trained(df, future, **options, **COVARIATES if covariates else {})
    expected = their_paths(predictor, entries(df, future, "h"), 2000)
    if covariates:
        model = imported("saved", "--inputs", ",".join(INPUTS))
    else:
        model, df, future = Model.from_gluonts(predictor), df[["unique_id", "ds", "y"]], None
    assert_same_law(our_paths(df, model, 2000, future=future), expected)
    assert_works_everywhere(model, df, future)


@pytest.mark.parametrize(
    ("freq", "options"),
    [
        *((freq, {}) for freq in ("15min", "h", "D", "B", "W", "MS", "QS", "QE", "YS")),
        ("h", {"lags_seq": [5, 1, 2, 30], "context_length": 1, "scaling": False}),
        ("D", {"time_features": [time_feature.week_of_year_index], "default_scale": 2.0}),
        ("D", {"time_features": [], "nonnegative_pred_samples": True}),
    ],
    ids=str,
)
def test_every_input_is_the_librarys(freq, options):
    """With almost no spread, all paths are one, and can be compared number by number."""
    (df, future), period = panel((70, 120, 3), freq), PERIODS.get(freq, freq)
    predictor = trained(
        df, future, period, **COVARIATES, **options, distr_output=distributions.NormalOutput()
    )
    with torch.no_grad():
        predictor.prediction_net.model.param_proj.proj[1].bias -= 30
    model = Model.from_gluonts(predictor, inputs=INPUTS)
    ours = tsbatch.forecast(df, HORIZON, model=model, future=future, freq=freq)["forecast"]
    assert_same(ours, their_paths(predictor, entries(df, future, period), 1))


@pytest.mark.parametrize(
    "freq",
    FREQUENCIES.split(),
)
def test_the_default_lags(freq):
    assert default_lags(freq) == time_feature.get_lags_for_frequency(freq)


def test_a_score_has_the_first_steps_distribution():
    df, future = panel()
    model = Model.from_gluonts(trained(df, future))
    df, is_last = df[["unique_id", "ds", "y"]], ~df.unique_id.duplicated(keep="last")
    paths = our_paths(df[~is_last], model, 20_000)[..., :1]
    expected = tsbatch.score(df, 80, model=model)[is_last].iloc[:, 3:6].to_numpy()
    np.testing.assert_allclose(
        (paths < expected[:, None]).mean(1), [[0.5, 0.1, 0.9]] * 3, atol=0.015
    )


def test_another_imputation_is_named():
    with pytest.raises(InputError, match="LastValueImputation"):
        Model.from_gluonts(trained(*panel(), imputation_method=LastValueImputation()))
