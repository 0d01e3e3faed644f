from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts import time_feature
from gluonts.torch import DeepAREstimator, distributions
from gluonts.transform import AddAgeFeature, Chain, LastValueImputation, RenameFields, SetField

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
from tsbatch import InputError, InputWarning, Model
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
    assert_inputs_are_the_librarys(freq, PERIODS.get(freq, freq), **options)


@pytest.mark.parametrize(
    ("freq", "period"),
    [
        ("W-MON", "W"),
        ("2W-FRI", "2W-WED"),
        ("MS", "M"),
        ("2MS", "2M"),
        ("QS-FEB", "Q"),
        ("QS-DEC", "Q-NOV"),
        ("YS", "Y-JUN"),
        ("D", "D"),
        ("h", "h"),
    ],
)
def test_a_time_is_read_as_its_period(freq, period):
    names = "minute_of_hour hour_of_day day_of_week day_of_month month_of_year week_of_year"
    features = [getattr(time_feature, name) for name in names.split()]
    assert_inputs_are_the_librarys(freq, period, "09:30:00", time_features=features)


def assert_inputs_are_the_librarys(freq, period, late="0s", **options):
    tables = panel((70, 120, 3), freq)
    df, future = (own.assign(ds=own.ds + pd.Timedelta(late)) for own in tables)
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


def hour_of_day(index):
    return np.asarray(index.hour) / 24


def test_a_users_time_feature_does_not_pass_for_the_librarys():
    with pytest.raises(InputError, match=r"test_gluonts\.hour_of_day"):
        Model.from_gluonts(trained(*panel(), time_features=[hour_of_day]))


def test_changed_transforms_are_named():
    predictor = trained(*panel())
    steps = predictor.input_transform.transformations
    age = AddAgeFeature("target", "feat_dynamic_age", HORIZON, log_scale=False)
    for step in RenameFields({"a": "b"}), age, SetField("feat_static_real", [2.0]):
        predictor.input_transform = Chain([*steps[:-3], step, *steps[-3:]])
        with pytest.raises(InputError, match=type(step).__name__):
            Model.from_gluonts(predictor)
    predictor.input_transform, predictor.output_transform = Chain(steps), lambda _, paths: 2 * paths
    with pytest.raises(InputError, match="output_transform"):
        Model.from_gluonts(predictor)


def test_series_at_another_frequency_than_the_models_get_a_warning():
    df, future = panel(freq="D")
    model = Model.from_gluonts(trained(df, future, "D"))
    is_open = df.ds.dt.dayofweek < 6
    for rows, found in (df[is_open], "Mon Tue Wed Thu Fri Sat"), (panel(freq="MS")[0], "M"):
        for function in tsbatch.forecast, tsbatch.backtest:
            with pytest.warns(InputWarning, match=f"another: {found}. Set freq to D"):
                function(rows, HORIZON, model=model)
    df = df[1:69]  # from a Monday to a Friday
    with_gaps = tsbatch.forecast(df.assign(y=df.y[is_open]), 2, model=model, strict=True)
    as_told = tsbatch.forecast(df.loc[is_open], 2, model=model, strict=True, freq="D")
    assert with_gaps.equals(as_told)


@pytest.mark.parametrize("freq", ["h", "B"])
def test_a_stream_of_single_points_gets_no_such_warning(freq):
    df, future = panel([12], freq)
    with tsbatch.Streams(model=Model.from_gluonts(trained(df, future, freq))) as streams:
        for at in range(12):
            streams.score(df[at : at + 1], strict=True)
        assert streams.info().frequency.tolist() == [freq]
