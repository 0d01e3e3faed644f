import numpy as np
import pandas as pd
import pytest
import torch
from darts import TimeSeries
from darts.dataprocessing.transformers import Scaler
from darts.models import BlockRNNModel, RNNModel
from darts.models.forecasting.rnn_model import _RNNModule
from darts.utils.likelihood_models import torch as likelihoods
from scipy import stats
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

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

DF, FUTURE = panel()
PLAIN = DF[["unique_id", "ds", "y"]]
SETTINGS = {"n_epochs": 1, "hidden_dim": 9, "random_state": 0, "pl_trainer_kwargs": TRAINER}


def series_of(df, columns, static=False):
    every = []
    for _, rows in df.sort_values(["unique_id", "ds"]).groupby("unique_id"):
        one = TimeSeries.from_dataframe(rows, "ds", columns).astype(np.float32)
        every.append(one.with_static_covariates(rows[["size"]][:1]) if static else one)
    return every


def arguments(past=False, known=False, static=False, targets=("y",)):
    return {
        "series": series_of(DF, [*targets], static),
        "past_covariates": series_of(DF, ["past"]) if past else None,
        "future_covariates": series_of(pd.concat([DF, FUTURE]), ["known"]) if known else None,
    }


def values(forecasts, column=0):
    return np.array([one.all_values()[:, column].T for one in forecasts])


def shaken(model):
    """Barely trained weights are so small that feedback would hardly show."""
    with torch.no_grad():
        for weights in model.model.parameters():
            weights *= 2
    return model


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize(("cell", "window"), [("LSTM", 12), ("GRU", 1), ("RNN", 5)])
def test_rnn_model(cell, window, known):
    given = arguments(known=known)
    source = shaken(RNNModel(window, cell, n_rnn_layers=2, **SETTINGS).fit(**given))
    source.save("model.pt")
    df, future, names = (DF, FUTURE, "y,known") if known else (PLAIN, None, "y")
    expected = values(source.predict(HORIZON, **given))
    for model in (
        Model.from_darts(source, inputs=names.split(",")),
        imported("model.pt", "--inputs", names),
    ):
        assert_same(tsbatch.forecast(df, HORIZON, model=model, future=future)["forecast"], expected)
    assert_works_everywhere(model, df, future)


@pytest.mark.parametrize(
    ("sizes", "options", "covariates"),
    [
        ((12, 6), {}, {}),
        ((12, 4), {"model": "GRU", "hidden_fc_sizes": [5, 4]}, {"known": True, "static": True}),
        ((4, 8), {"model": "LSTM"}, {"past": True, "known": True, "static": True}),
        ((3, 3), {"activation": "Tanh", "hidden_fc_sizes": [5]}, {}),
        ((12, 6), {"use_reversible_instance_norm": True}, {"past": True}),
        ((12, 4), {"use_reversible_instance_norm": {"eps": 0.5}}, {}),
        ((12, 4), {"use_reversible_instance_norm": {"eps": 0.5, "affine": False}}, {}),
        ((12, 4), {"use_reversible_instance_norm": {}}, {}),
        ((1, 4), {}, {"known": True}),  # the last head starts further on than a window is long
    ],
)
def test_block_rnn_model(sizes, options, covariates):
    given = arguments(**covariates)
    source = shaken(BlockRNNModel(*sizes, **options, **SETTINGS).fit(**given))
    source.save("model.pt")
    names = [name.replace("static", "size") for name in covariates]
    df, future = DF[["unique_id", "ds", "y", *names]], FUTURE if "known" in names else None
    if "known" in names and sizes[1] > HORIZON:  # darts wants them for its whole head
        given["future_covariates"] = [
            one.append_values([9, 9]) for one in given["future_covariates"]
        ]
    expected = values(source.predict(HORIZON, **given))
    model = Model.from_darts("model.pt.ckpt")
    result = tsbatch.forecast(df, HORIZON, model=model, future=future, covariates=names or None)
    assert_same(result["forecast"], expected)
    assert_works_everywhere(Model.from_darts(source, inputs=["y", *names]), df, future)


@pytest.mark.parametrize("kind", [RNNModel, lambda n, **rest: BlockRNNModel(n, 4, **rest)])
def test_several_targets_with_the_names_of_one_series(kind):
    given = arguments(known=True, targets=("y", "past"))
    source = shaken(
        kind(8, **SETTINGS).fit(given["series"][0], None, given["future_covariates"][0])
    )
    model, expected = Model.from_darts(source), source.predict(HORIZON, **given)
    for at, name in enumerate(["y", "past"]):
        result = tsbatch.forecast(DF, HORIZON, model=model, future=FUTURE, target_col=name)
        assert_same(result["forecast"], values(expected, at))


LIKELIHOODS = {
    "normal": likelihoods.GaussianLikelihood,
    "laplace": likelihoods.LaplaceLikelihood,
    "poisson": likelihoods.PoissonLikelihood,
    "negative binomial": likelihoods.NegativeBinomialLikelihood,
    "quantiles": lambda: likelihoods.QuantileRegression([0.1, 0.3, 0.5, 0.7, 0.9]),
}
LAWS = {
    "normal": stats.norm,
    "laplace": stats.laplace,
    "poisson": stats.poisson,
    "negative binomial": lambda count, chance: stats.nbinom(count, 1 - chance),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_block_models_likelihood_gives_the_intervals(name):
    series = series_of(panel(counts=True)[0], ["y"])
    options = {"likelihood": LIKELIHOODS[name](), "use_reversible_instance_norm": True}
    source = BlockRNNModel(12, HORIZON, **options, **SETTINGS).fit(series)
    source.save("model.pt")
    df, model = panel(counts=True)[0][PLAIN.columns], imported("model.pt.ckpt")
    predicted = source.predict(HORIZON, series, predict_likelihood_parameters=True)
    parameters = np.vstack([one.values() for one in predicted]).T
    if name == "quantiles":
        expected = parameters[[2, 0, 4]]
    else:
        expected = LAWS[name](*parameters).ppf([[0.5], [0.1], [0.9]])
    assert_same(tsbatch.forecast(df, HORIZON, 80, model=model).iloc[:, 2:].T, expected)
    assert_works_everywhere(model, df)
    with pytest.raises(InputError, match="up to 6 steps"):
        tsbatch.forecast(df, 7, model=model)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_an_rnn_model_feeds_its_draws_back(name):
    df = panel(counts=True)[0][PLAIN.columns]
    series = series_of(df, ["y"])
    source = shaken(RNNModel(8, "GRU", likelihood=LIKELIHOODS[name](), **SETTINGS).fit(series))
    model, expected = Model.from_darts(source), source.predict(HORIZON, series, num_samples=3000)
    assert_same_law(our_paths(df, model, 3000), values(expected))
    assert_works_everywhere(model, df)


@pytest.mark.parametrize("kind", [MinMaxScaler((-1, 2)), StandardScaler(), MaxAbsScaler()], ids=str)
def test_scalers(kind):
    series = series_of(DF, ["y"])
    source = shaken(RNNModel(8, "LSTM", **SETTINGS).fit(series))

    def assert_scales_as(scaler, model):
        expected = scaler.inverse_transform(source.predict(HORIZON, scaler.transform(series)))
        assert_same(tsbatch.forecast(PLAIN, HORIZON, model=model)["forecast"], values(expected))
        assert_works_everywhere(model, PLAIN)

    one, each = Scaler(kind, global_fit=True).fit(series), Scaler(kind).fit(series)
    assert_scales_as(one, Model.from_darts(source, one))
    with pytest.warns(InputWarning, match="scaled by its own history"):
        assert_scales_as(each, Model.from_darts(source, each))
    by_id = {f"s{at}": Scaler(kind).fit(own) for at, own in enumerate(series)}
    assert_scales_as(each, Model.from_darts(source, by_id))


@pytest.mark.parametrize("kind", [MinMaxScaler(), MaxAbsScaler()], ids=str)
def test_a_scaler_does_not_magnify_a_nearly_constant_series(kind):
    df = PLAIN.assign(y=PLAIN.y * 1e-8)
    series = series_of(df, ["y"])
    source, scaler = RNNModel(8, **SETTINGS).fit(series), Scaler(kind).fit(series)
    with pytest.warns(InputWarning, match="scaled by its own history"):
        model = Model.from_darts(source, scaler)
    expected = scaler.inverse_transform(source.predict(HORIZON, scaler.transform(series)))
    assert_same(tsbatch.forecast(df, HORIZON, model=model)["forecast"], values(expected))


def test_a_scaler_of_only_some_targets_is_refused():
    series = series_of(DF, ["y", "past"])[0]
    source, scaler = RNNModel(8, **SETTINGS).fit(series), Scaler(columns="past").fit(series)
    with pytest.raises(InputError, match="another number of columns"):
        Model.from_darts(source, scaler)
    past = series["past"].values()
    model = Model.from_darts(source, ([0, past.min()], [1, np.ptp(past)]))
    expected = scaler.inverse_transform(source.predict(HORIZON, scaler.transform(series)))
    for name in ("y", "past"):
        result = tsbatch.forecast(DF[DF.unique_id == "s0"], HORIZON, model=model, target_col=name)
        assert_same(result["forecast"], expected[name].values())


@pytest.mark.parametrize("name", ["Mine", "_RNNModule"])
def test_a_module_with_the_librarys_weights_may_still_be_custom(name):
    class Mine(_RNNModule):
        def __init__(self, **settings):
            super().__init__(name="LSTM", **settings)

    Mine.__name__ = name
    with pytest.raises(InputError, match=f"custom module {name}"):
        Model.from_darts(RNNModel(8, Mine, **SETTINGS).fit(series_of(DF, ["y"])))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"output_chunk_shift": 1}, "output_chunk_shift"),
        ({"likelihood": likelihoods.CauchyLikelihood()}, "CauchyLikelihood"),
        ({"add_encoders": {"cyclic": {"future": ["hour"]}}}, "add_encoders"),
        ({"activation": "PReLU", "hidden_fc_sizes": [3]}, "PReLU"),
    ],
)
def test_what_is_not_supported_is_named(options, reason):
    source = BlockRNNModel(8, 2, **options, **SETTINGS)
    with pytest.raises(InputError, match="not been fitted"):
        Model.from_darts(source)
    with pytest.raises(InputError, match=reason):
        Model.from_darts(source.fit(series_of(DF, ["y"])))
