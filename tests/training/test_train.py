import time

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import tsbatch
from tsbatch.cli.app import app
from tsbatch.model.file import fingerprint
from tsbatch.model.network import GRU
from tsbatch.predictors.native_v2.distribution import SCALE
from tsbatch.training.learner import Learner


@pytest.fixture(autouse=True)
def one_thread():
    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(usual)


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    promo = (rng.random((12, 160)) < 0.25).astype(float)
    return pd.DataFrame(
        {
            "unique_id": np.repeat(np.arange(12), 160),
            "ds": np.tile(pd.date_range("2025-01-01", periods=160), 12),
            "y": rng.normal(50 + 8 * promo, 1).ravel(),
            "promo": promo.ravel(),
        }
    )


def train(frame, **arguments):
    return tsbatch.train(frame, **{"horizon": 7, "target_col": "y", "device": "cpu"} | arguments)


def weights(model):
    return fingerprint(model._network, model._spec)


def test_covariates_are_learnt_saved_and_required(sales, tmp_path, capsys):
    is_future = sales["ds"] > sales["ds"].max() - pd.Timedelta(days=7)
    past, future = sales[~is_future], sales[is_future]
    train(past, covariates=["promo"], steps=320).save(tmp_path / "model.safetensors")
    model = tsbatch.Model.load(tmp_path / "model.safetensors")
    result = tsbatch.forecast(past, 7, model=model, future=future.drop(columns="y"))
    assert np.abs(result["forecast"] - future["y"].to_numpy()).mean() < 1.3  # 2.5 if ignored
    tested = tsbatch.backtest(sales, 7, n_windows=1, model=model)
    pd.testing.assert_frame_equal(tested[result.columns], result, check_exact=True)

    report = capsys.readouterr().err.splitlines()
    mase = {line[:14].strip(): float(line[14:].split()[0]) for line in report[-3:]}
    assert mase["trained"] < mase["bundled"] < mase["seasonal naive"]
    with pytest.raises(tsbatch.InputError, match="promo"):
        tsbatch.forecast(past, 7, model=model)
    with pytest.raises(tsbatch.InputError, match="promo"):
        tsbatch.forecast(past, 7, model=model, future=future[["unique_id", "ds"]])


def test_training_continues_from_a_model_and_keeps_its_inputs(sales, capsys):
    sales = sales.assign(sky=np.resize(["sun", "rain", "rain"], len(sales)))
    first = train(sales, covariates="promo", holidays="DE", steps=20, quiet=True)
    second = train(sales, covariates="sky", model=first, steps=2)
    assert (second._spec.covariates, second._spec.holidays) == (("promo", "sky"), "DE")
    assert second._spec.covariate_means[0] == first._spec.covariate_means[0]
    assert "starting model" in capsys.readouterr().err
    inputs = first._network.inputs
    moved = second._network.layers[0].weight[:, :inputs] - first._network.layers[0].weight
    assert np.abs(moved).max() < 0.01


@pytest.mark.filterwarnings("error::tsbatch.InputWarning")
def test_a_backtest_over_the_training_period_warns(sales, tmp_path):
    uneven = sales[sales.ds < sales.ds.max() - pd.to_timedelta(3 * sales.unique_id, "D")]
    past = uneven.assign(y=uneven.y.mask(uneven.groupby("unique_id").cumcount(ascending=False) < 7))
    train(past, steps=1, quiet=True).save(path := tmp_path / "model.safetensors")
    assert len(tsbatch.backtest(uneven, 7, n_windows=1, model=path)) == 12 * 7
    assert len(tsbatch.backtest(uneven.assign(unique_id=uneven.unique_id + 12), 7, model=path))
    # A model that is trained further remembers the series of both runs.
    further = train(past[past.unique_id < 6], model=path, steps=1, quiet=True)
    for model in path, further:
        with pytest.warns(tsbatch.InputWarning, match="was trained on, as in series '9'"):
            tsbatch.backtest(uneven[uneven.unique_id == 9], 8, n_windows=1, model=model)


def test_intervals_that_training_narrowed_are_widened_again(sales, monkeypatch):
    def narrowing(learner, progress):
        learner.steps += 1
        learner._net.output.bias.data[SCALE] -= 0.5

    monkeypatch.setattr(Learner, "step", narrowing)
    monkeypatch.setattr("tsbatch.training.fit._better", lambda _, latest: latest)
    model = train(sales, covariates="promo", steps=1)
    with pytest.warns(tsbatch.InputWarning, match="trained on"):
        result = tsbatch.backtest(sales, 7, 3, level=80, model=model, target_col="y")
    assert result.y.between(result["forecast-lo-80"], result["forecast-hi-80"]).mean() > 0.77


def test_a_seed_and_a_step_budget_reproduce_a_run(sales):
    before = torch.get_rng_state()
    shape = {"cell": "gru", "hidden_size": 8, "layers": 2, "steps": 5}
    first, again, other = (train(sales, seed=seed, **shape) for seed in (1, 1, 2))
    assert weights(first) == weights(again) != weights(other)
    assert [layer.units for layer in first._network.layers if isinstance(layer, GRU)] == [8, 8]
    assert torch.equal(torch.get_rng_state(), before)


def test_a_time_budget_ends_the_run(sales, monkeypatch, capsys):
    seconds, step = [0.0], Learner.step

    def slow_step(learner, progress):
        seconds[0] += 10
        return step(learner, progress)

    monkeypatch.setattr(Learner, "step", slow_step)
    monkeypatch.setattr(time, "monotonic", lambda: seconds[0])
    train(sales, minutes=0.5)
    assert "Trained for 3 steps" in capsys.readouterr().err


def test_ctrl_c_keeps_the_best_so_far(sales, monkeypatch, capsys):
    step = Learner.step

    def interrupted(learner, progress):
        if learner.steps == 25:
            raise KeyboardInterrupt
        return step(learner, progress)

    monkeypatch.setattr(Learner, "step", interrupted)
    monkeypatch.setattr("tsbatch.training.fit._better", lambda _, latest: latest)
    model = train(sales, covariates="promo", minutes=60)
    assert "Interrupted after 25 steps; kept the weights of step 25" in capsys.readouterr().err
    assert model._network.layers[0].weight[:, -3:].any()


def test_weights_that_got_worse_are_not_kept(sales, monkeypatch, capsys):
    def ruinous(learner, progress):
        learner.steps += 1
        learner._net.output.bias.data += 3

    monkeypatch.setattr(Learner, "step", ruinous)
    assert weights(train(sales, steps=2)) == weights(tsbatch.Model.load())
    assert "did not improve on the bundled model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cell": "rnn"}, "cell must be"),
        ({"minutes": 0}, "minutes must be"),
        ({"steps": 0.5}, "steps must be"),
        ({"seed": -1}, "seed must be"),
        ({"hidden_size": 10**6}, "at most"),
        ({"horizon": 100}, "at least 204 steps"),
        ({"covariates": ["price"]}, "price"),
        ({"covariates": ["fixed"]}, "'fixed' never changes"),
        ({"covariates": ["y"]}, "'y' is the series itself"),
        ({"covariates": ["y"], "target_col": "y"}, "'y' is the series itself"),
        ({"covariates": ["unique_id"]}, "'unique_id' is the id column"),
        ({"covariates": ["unique_id"], "id_col": "unique_id"}, "'unique_id' is the id column"),
        ({"covariates": ["promo", "ds"]}, "'ds' is the time column"),
        ({"covariates": ["ds"], "time_col": "ds"}, "'ds' is the time column"),
        ({"covariates": ["sky"]}, "'sky' never changes"),
        ({"model": tsbatch.Model.bundled(1)}, "can be trained further"),
        ({"model": tsbatch.Model.load(), "cell": "gru"}, "goes without cell"),
        ({"bounds": (0, 1)}, "keeps no bounds"),
        ({"target_col": "fixed"}, "nothing to validate on"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_bad_arguments(sales, arguments, message):
    with pytest.raises(tsbatch.InputError, match=message):
        train(sales.assign(fixed=1.0, sky="rain"), **{"steps": 1} | arguments)


def test_a_covariate_is_refused_as_an_id_only_if_it_tells_series_apart(sales):
    shops = sales.assign(store=sales.unique_id // 3, item=sales.unique_id % 3)
    with pytest.raises(tsbatch.InputError, match="'store' is the id column"):
        train(shops.drop(columns="unique_id"), covariates="store", steps=1)
    train(shops.rename(columns={"unique_id": "sku"}), covariates="store", steps=1, quiet=True)


def test_dates_are_refused_as_a_covariate_where_a_year_could_stand_in(sales):
    with pytest.raises(tsbatch.InputError, match="'ds' is the time column"):
        train(sales.assign(year=2025), covariates="ds", steps=1)


def test_the_command(sales, tmp_path):
    source, target = tmp_path / "sales.csv", tmp_path / "model.safetensors"
    sales.to_csv(source, index=False)
    command = ["train", str(source), "--horizon", "7", "--covariate", "promo", "--steps", "3", "-o"]
    result = CliRunner().invoke(app, [*command, str(target), "--device", "cpu"])
    assert result.exit_code == 0
    assert "seasonal naive" in result.stderr
    assert weights(tsbatch.Model.load(target)) == weights(train(sales, covariates="promo", steps=3))
    for path in (source, tmp_path / "absent" / "model.safetensors"):
        assert isinstance(
            CliRunner().invoke(app, [*command, str(path)]).exception, tsbatch.InputError
        )
    assert sorted(tmp_path.iterdir()) == [target, source]


def test_a_new_network_takes_covariates_and_planned_rows_are_left_out(sales):
    is_planned = sales["ds"] > sales["ds"].max() - pd.Timedelta(days=30)
    settings = {"cell": "gru", "hidden_size": 8, "covariates": ["promo"], "steps": 3}
    with_plans = train(sales.assign(y=sales["y"].mask(is_planned)), **settings)
    assert weights(with_plans) == weights(train(sales[~is_planned], **settings))


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_covariate_that_cannot_be_standardised_is_refused(sales, scale):
    with pytest.raises(tsbatch.InputError, match="Rescale"):
        train(sales.assign(promo=sales["promo"] * scale), covariates=["promo"], steps=1)
