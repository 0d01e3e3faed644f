import warnings

import numpy as np
import pytest
import torch
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import DistributionLoss, HuberQLoss, IQLoss, MQLoss, QuantileLoss
from neuralforecast.models import GRU, LSTM, MLP, DeepAR
from neuralforecast.utils import PredictionIntervals
from scipy import stats

import tsbatch
from tests.libraries.support import (
    HORIZON,
    TRAINER,
    assert_same,
    assert_works_everywhere,
    imported,
    panel,
)
from tsbatch import InputError, InputWarning, Model

COVARIATES = {"hist_exog_list": ["past"], "futr_exog_list": ["known"], "stat_exog_list": ["size"]}
SMALL = {"encoder_hidden_size": 9, "decoder_hidden_size": 7}


def fitted(kind, covariates=False, local=None, counts=False, input_size=12, **options):
    """With a series that is shorter than the window, which the library pads."""
    df, future = panel((70, 90, 50, 5), counts=counts)
    static = df.groupby("unique_id", as_index=False)["size"].first() if covariates else None
    options |= (SMALL if kind in (LSTM, GRU) else {}) | (COVARIATES if covariates else {})
    source = kind(
        HORIZON, input_size, max_steps=3, start_padding_enabled=True, **options, **TRAINER
    )
    nf = NeuralForecast([source], "h", local_scaler_type=local)
    df = df.drop(columns="kind") if covariates else df[["unique_id", "ds", "y"]]
    nf.fit(df.drop(columns="size", errors="ignore"), static)
    with torch.no_grad():
        for name, weights in nf.models[0].named_parameters():
            weights *= 1 if "loss" in name else 2
    future = future if covariates else None
    theirs = nf.predict(df.drop(columns="size", errors="ignore"), static, future)
    nf.save("saved")
    return nf, df, future, theirs.iloc[:, 2:].to_numpy().T


def assert_both_give(expected, nf, df, future, level=None):
    for model in Model.from_neuralforecast(nf), imported("saved"):
        result = tsbatch.forecast(df, HORIZON, level, model=model, future=future)
        assert_same(result.iloc[:, 2:].T, expected)
    long = df[df.unique_id != "s3"]
    assert_works_everywhere(model, long, future)


@pytest.mark.parametrize("covariates", [False, True])
@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("kind", [LSTM, GRU])
def test_points(kind, recurrent, covariates):
    *given, theirs = fitted(kind, covariates, recurrent=recurrent)
    assert_both_give(theirs, *given)


@pytest.mark.parametrize(
    "options",
    [
        *({"scaler_type": s} for s in ("identity", "standard", "minmax", "minmax1", "invariant")),
        {"scaler_type": "revin", "learning_rate": 0.05},
        {"counts": True},
        {"local": "standard", "scaler_type": "identity"},
        {"local": "minmax"},
        {"input_size": 4, "decoder_layers": 3, "decoder_activation": "Tanh"},
        {"input_size": -1, "decoder_layers": 1, "encoder_bias": False},
        {"recurrent": True, "inference_input_size": 20, "scaler_type": "minmax1"},
        {"exclude_insample_y": True},
    ],
    ids=str,
)
def test_settings(options):
    *given, theirs = fitted(LSTM, True, **options)
    assert_both_give(theirs, *given)


def test_quantiles():
    nf, df, future, theirs = fitted(GRU, True, loss=MQLoss(level=[80]))
    assert_both_give(theirs, nf, df, future, level=80)
    with pytest.warns(InputWarning, match=r"0\.1 to 0\.9, so the ends of a 95%"):
        tsbatch.forecast(df, 1, model=Model.from_neuralforecast(nf), future=future)


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("StudentT", stats.t),
        ("Normal", stats.norm),
        ("Poisson", stats.poisson),
        ("NegativeBinomial", lambda count, chance: stats.nbinom(count, 1 - chance)),
    ],
)
@pytest.mark.parametrize(("kind", "covariates"), [(DeepAR, False), (DeepAR, True), (LSTM, True)])
def test_distributions(kind, covariates, name, law):
    loss = DistributionLoss(name, level=[80], return_params=True)
    scaler = "robust" if covariates else "identity"
    *given, theirs = fitted(kind, covariates, counts=True, loss=loss, scaler_type=scaler)
    assert_both_give(law(*theirs[4:]).ppf([[0.5], [0.1], [0.9]]), *given, level=80)


@pytest.mark.parametrize("asked", [{}, {"inference_input_size": 3}, {"inference_input_size": -1}])
def test_a_deepars_window(asked):
    """The library adds a step to it when a model is made, and again when that is loaded."""
    loss = DistributionLoss("Normal", return_params=True)
    nf, df, _, theirs = fitted(DeepAR, input_size=4, loss=loss, scaler_type="robust", **asked)
    assert_both_give(theirs[-2], nf, df, None)
    loaded = NeuralForecast.load("saved")
    result = tsbatch.forecast(df, HORIZON, model=Model.from_neuralforecast(loaded))
    assert_same(result["forecast"], loaded.predict(df)["DeepAR-loc"])


def test_conformal_intervals_are_said_to_be_left_out():
    nf = NeuralForecast([GRU(HORIZON, 9, max_steps=1, **SMALL, **TRAINER)], "h")
    nf.fit(panel()[0][["unique_id", "ds", "y"]], prediction_intervals=PredictionIntervals())
    nf.save("saved")
    for source in nf, "saved":
        with pytest.warns(InputWarning, match="prediction_intervals"):
            Model.from_neuralforecast(source)


def saved_after_a_step(df, local=None, kind=LSTM, **options):
    source = kind(HORIZON, 9, max_steps=1, **SMALL, **options, **TRAINER)
    nf = NeuralForecast([source], "h", local_scaler_type=local)
    nf.fit(df)
    nf.save("saved", overwrite=True)
    return nf


@pytest.mark.parametrize("local", ["standard", "minmax"])
def test_a_local_scaler_does_not_magnify_a_nearly_constant_column(local):
    df = panel()[0][["unique_id", "ds", "y", "past"]]
    rounded = np.where(df.past > 5, 0.1 + 0.2, 0.3)
    for past in df.past * 1e-9, rounded, rounded * 2**40:
        df = df.assign(past=past)
        nf = saved_after_a_step(df, local, hist_exog_list=["past"], scaler_type="identity")
        result = tsbatch.forecast(df, HORIZON, model=imported("saved"))
        assert_same(result["forecast"], nf.predict()["LSTM"])


@pytest.mark.parametrize("loss", [QuantileLoss(0.9), HuberQLoss(0.9), MQLoss(quantiles=[0.9])])
def test_a_lone_quantile_is_said_not_to_be_the_median(loss):
    df = panel()[0][["unique_id", "ds", "y"]]
    nf = saved_after_a_step(df, loss=loss)
    for source in nf, "saved":
        with pytest.warns(InputWarning, match=r"only the 0\.9 quantile"):
            model = Model.from_neuralforecast(source)
        result = tsbatch.forecast(df, HORIZON, model=model)
        assert_same(result["forecast"], nf.predict().iloc[:, 2])


def test_a_quantile_needs_no_mirror_image():
    df = panel()[0][["unique_id", "ds", "y"]]
    nf = saved_after_a_step(df, loss=MQLoss(quantiles=[0.5, 0.9]))
    model = Model.from_neuralforecast(nf)
    with warnings.catch_warnings(action="error", category=InputWarning):
        result = tsbatch.forecast(df, HORIZON, None, quantiles=[0.9], model=model)
    assert_same(result.iloc[:, 2:], nf.predict().iloc[:, 2:])
    with pytest.warns(InputWarning, match=r"the 0\.1 quantile is extrapolated"):
        tsbatch.forecast(df, HORIZON, None, quantiles=[0.1], model=model)


@pytest.mark.parametrize("options", [{}, {"hist_exog_list": ["available_mask"]}], ids=str)
def test_a_mask_is_said_to_be_left_out(options):
    df = panel()[0][["unique_id", "ds", "y"]].assign(available_mask=1)
    nf = saved_after_a_step(df, **options)
    tsbatch.forecast(df, HORIZON, model=Model.from_neuralforecast(nf), strict=True)
    df.loc[65, "available_mask"] = 0
    for model in Model.from_neuralforecast(nf), imported("saved"):
        with pytest.warns(InputWarning, match="'available_mask' is not applied"):
            tsbatch.forecast(df, HORIZON, model=model)
        with tsbatch.Streams(model=model) as streams, pytest.warns(InputWarning, match="as a mask"):
            streams.score(df)


def test_a_mask_changes_nothing_without_a_scaler():
    df = panel()[0][["unique_id", "ds", "y"]].assign(available_mask=1)
    df.loc[65, "available_mask"] = 0
    nf = saved_after_a_step(df, scaler_type="identity")
    result = tsbatch.forecast(df, HORIZON, model=Model.from_neuralforecast(nf), strict=True)
    assert_same(result["forecast"], nf.predict()["LSTM"])


def test_a_users_class_does_not_pass_for_the_librarys():
    df, mine = panel()[0], {"__module__": "mine"}
    with pytest.raises(InputError, match=r"mine\.LSTM"):
        Model.from_neuralforecast(saved_after_a_step(df, kind=type("LSTM", (LSTM,), mine)))
    nf = saved_after_a_step(df)
    nf.models[0].loss = type("MQLoss", (MQLoss,), mine)()
    with pytest.raises(InputError, match=r"mine\.MQLoss"):
        Model.from_neuralforecast(nf)


def test_choosing_among_several():
    df = panel()[0][["unique_id", "ds", "y"]]
    kinds = LSTM, LSTM, MLP
    nf = NeuralForecast(
        [k(HORIZON, 9 + n, max_steps=1, **TRAINER) for n, k in enumerate(kinds)], "h"
    )
    nf.fit(df)
    nf.save("saved")
    with pytest.warns(InputWarning, match="Give the NeuralForecast"):
        alone = Model.from_neuralforecast(nf.models[1])
    for model in (
        Model.from_neuralforecast(nf, "LSTM1"),
        imported("saved", "--name", "LSTM1"),
        alone,
    ):
        assert_same(tsbatch.forecast(df, HORIZON, model=model)["forecast"], nf.predict()["LSTM1"])
    with pytest.raises(InputError, match="LSTM, LSTM1, MLP"):
        Model.from_neuralforecast("saved")
    with pytest.raises(InputError, match="neuralforecast's MLP"):
        Model.from_neuralforecast("saved", "MLP")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"loss": IQLoss(), "valid_loss": IQLoss()}, "IQLoss"),
        ({"local": "robust"}, "local_scaler_type 'robust'"),
        ({"loss": MQLoss(), "recurrent": True}, "MQLoss with recurrent"),
    ],
)
def test_what_is_not_supported_is_named(options, reason):
    fitted(GRU, **options)
    with pytest.raises(InputError, match=reason):
        Model.from_neuralforecast("saved")
