"""Models that the forecasting libraries saved, used without those libraries.

tests/libraries has many more, against the libraries themselves.
"""

import asyncio
import json
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import tsbatch
from tests.model.importers import architectures
from tests.model.importers.support import WINDOW
from tests.server.support import SERVE, refusal, serving
from tsbatch import InputError, InputWarning, Model
from tsbatch.server.http.messages import Message
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.served_model import ServedModel
from tsbatch.server.runtime.trace import SlotTrace
from tsbatch.server.settings import Limits
from tsbatch.server.v1.requests import prepare_forecast

SAVED = Path(__file__).with_name("exports") / "libraries"
DF, EXPECTED = (
    pd.read_csv(SAVED / f"{n}.csv", parse_dates=["ds"]) for n in ("history", "expected")
)
FUTURE = EXPECTED[["unique_id", "ds", "known"]]
MODELS = {
    "darts": lambda: Model.from_darts(SAVED / "darts.pt.ckpt", inputs=["y", "known"]),
    "neuralforecast": lambda: Model.from_neuralforecast(SAVED / "neuralforecast"),
    "gluonts": lambda: Model.from_gluonts(SAVED / "gluonts", inputs=["y", "known", "kind", "size"]),
}


def forecast(name, df=DF, **options):
    return tsbatch.forecast(
        df, 6, **{"level": 80, "future": FUTURE, "model": MODELS[name]()} | options
    )


@pytest.mark.parametrize("name", ["darts", "neuralforecast"])
def test_points_are_the_librarys(name):
    np.testing.assert_allclose(forecast(name)["forecast"], EXPECTED[name], rtol=1e-4, atol=1e-4)


def test_paths_are_as_the_librarys():
    paths = forecast("gluonts", samples=10_000)["forecast"].to_numpy().reshape(3, -1, 6)
    below = (paths < EXPECTED["gluonts"].to_numpy().reshape(3, 1, 6)).mean(1)
    np.testing.assert_allclose(below, 0.8, atol=0.016)  # four standard errors


def test_paths_depend_on_the_seed_and_the_id_alone():
    paths = forecast("gluonts", samples=30)
    with tsbatch.Engine(MODELS["gluonts"](), mode="static", slots=7, threads=1) as engine:
        alone = forecast("gluonts", DF[DF.unique_id == "s2"], samples=30, model=None, engine=engine)
    np.testing.assert_array_equal(alone["forecast"], paths["forecast"][paths.unique_id == "s2"])
    assert paths["forecast"].nunique() == len(paths)
    assert (forecast("gluonts", samples=30, seed=1)["forecast"] != paths["forecast"]).all()


def test_paths_drawn_in_parts_are_the_same(monkeypatch):
    whole = forecast("gluonts", samples=30)
    monkeypatch.setattr("tsbatch.predictors.stages._VALUES_AT_ONCE", 2000)
    pd.testing.assert_frame_equal(forecast("gluonts", samples=30), whole, check_exact=True)


def test_the_slots_trace_keeps_the_clock_of_all_stages():
    with tsbatch.Engine(MODELS["gluonts"]()) as engine:
        forecast("gluonts", model=None, engine=engine)
        trace = SlotTrace(engine._core)
        start = trace.look(0).ticks
        forecast("gluonts", model=None, engine=engine)
        assert min(tick for _, _, tick, _ in trace.look(start).segments) == start


def test_a_total_is_that_of_the_paths():
    paths = forecast("gluonts", samples=2048).groupby(["unique_id", "sample"])["forecast"].sum()
    total = forecast("gluonts", total=True)["forecast"]
    np.testing.assert_allclose(total, paths.groupby("unique_id").quantile(0.5, "higher"))


def test_a_point_models_intervals_come_from_its_errors_at_each_lead():
    """The last twelve steps are all that a series of 24 has to go by."""
    model, df = MODELS["darts"](), DF[:24]
    result = tsbatch.forecast(df, 1, 80, future=DF[24:25][FUTURE.columns], model=model)
    errors = (df.y - tsbatch.score(df, model=model)["expected"]).dropna()
    assert len(errors) == 12
    reach = 1.356217 * np.sqrt((errors**2).mean())  # Student's t with 12 degrees of freedom
    np.testing.assert_allclose(result["forecast-hi-80"] - result["forecast"], reach, rtol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_spike_is_an_anomaly(name):
    df = DF[DF.unique_id == "s1"].reset_index(drop=True)
    df.loc[85, "y"] = 1e5
    scores = tsbatch.score(df, model=MODELS[name]())
    assert scores.anomaly_score.idxmax() == 85
    assert scores.anomaly[85]


@pytest.mark.filterwarnings("ignore::tsbatch.InputWarning")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("gap", [0, 1500])
def test_a_long_series_is_forecast_as_its_stream_is(name, gap):
    """A stream reads every step, and a forecast only those that it needs."""
    df = DF[DF.unique_id == "s1"].sample(2000, replace=True, random_state=0)
    df["ds"] = pd.date_range("2020-01-01", periods=len(df), freq="h")
    df.iloc[len(df) - gap :, df.columns.get_loc("known")] = np.nan
    future = FUTURE[["known"]][:6]
    with tsbatch.Streams(model=MODELS[name]()) as streams:
        streams.score(df)
        expected = streams.forecast(6, level=80, future=future)
    assert expected.notna().all(axis=None)
    np.testing.assert_array_equal(
        forecast(name, df, future=future).iloc[:, 2:], expected.iloc[:, 2:]
    )


def test_a_stream_keeps_names_of_which_some_are_the_models_own():
    model, names = Model.from_gluonts(SAVED / "gluonts"), {"known": "dynamic_real_1"}
    with tsbatch.Streams(model=model) as streams:
        streams.score(DF.rename(columns=names), covariates=["dynamic_real_1", "kind", "size"])
        result = streams.forecast(6, level=80, future=FUTURE.rename(columns=names))
    np.testing.assert_array_equal(result.iloc[:, 2:], forecast("gluonts").iloc[:, 2:])


def test_a_stream_warns_of_a_short_history_and_of_real_gaps_alone():
    df = DF[DF.unique_id == "s1"]
    with tsbatch.Streams(model=MODELS["darts"]()) as streams:
        streams.score(df[:8], freq="h")
        with pytest.warns(InputWarning, match="gets no forecast"):
            streams.forecast(1, future=df[8:9][FUTURE.columns])
        for first in range(8, 20, 3):
            streams.score(df[first : first + 3], strict=True)
        streams.forecast(1, future=df[20:21][FUTURE.columns], strict=True)
        with pytest.warns(InputWarning, match="^2 of the model's input values are missing"):
            streams.score(df[21:23])


def test_a_backtest_sees_no_future_of_a_past_covariate():
    model, is_last = (
        MODELS["neuralforecast"](),
        DF.groupby("unique_id").cumcount(ascending=False) < 6,
    )
    changed = DF.assign(past=DF.past.mask(is_last, 99.0), size=DF["size"].mask(is_last, 9.0))
    pd.testing.assert_frame_equal(
        *(tsbatch.backtest(df, 6, 1, level=80, model=model) for df in (DF, changed))
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_backtest_fills_a_covariates_gap_within_the_horizon(name):
    is_gap = DF.groupby("unique_id").cumcount(ascending=False).isin([5, 2, 1])
    known, model = DF.known.mask(is_gap), MODELS[name]()
    with pytest.warns(InputWarning, match="replaced by the last value before it"):
        result = tsbatch.backtest(DF.assign(known=known), 6, 1, level=80, model=model)
    expected = tsbatch.backtest(DF.assign(known=known.ffill()), 6, 1, level=80, model=model)
    pd.testing.assert_frame_equal(result, expected)


def test_rounding_gives_a_constant_window_no_spread():
    """A window is scaled by its own values, so only the covariate's change can count."""
    first, *others = (
        forecast("neuralforecast", DF.assign(known=price), future=FUTURE.assign(known=price + 0.5))
        for price in (1.0, 0.1, 0.7, 1.99, 2.49)
    )
    for other in others:
        pd.testing.assert_frame_equal(other, first)


def test_empty_results_are_explained():
    model, future = MODELS["darts"](), FUTURE[["known"]][:6]
    assert tsbatch.forecast(DF[:18], 6, future=future, model=model).notna().all(axis=None)
    assert tsbatch.forecast(DF[:17], 6, None, future=future, model=model).notna().all(axis=None)
    with pytest.warns(InputWarning, match="some intervals are empty"):
        short = tsbatch.forecast(DF[:17], 6, future=future, model=model)
    assert short["forecast-lo-80"].isna().tolist() == [False] * 5 + [True]
    from_end = DF.groupby("unique_id").cumcount(ascending=False)
    assert forecast("gluonts", DF.assign(y=DF.y.mask(from_end < 5))).notna().all(axis=None)
    with pytest.warns(InputWarning, match="the last 6 values are missing"):
        assert forecast("gluonts", DF.assign(y=DF.y.mask(from_end < 6)))["forecast"].isna().all()


def test_leads_beyond_the_errors_reach_have_no_interval():
    df, future = DF[["y", "known"]].sample(250, replace=True, random_state=0), DF[["known"]][:203]
    with pytest.warns(InputWarning, match="a horizon of at most 200"):
        result = tsbatch.forecast(
            df.reset_index(drop=True), 203, future=future, model=MODELS["darts"]()
        )
    assert result["forecast-lo-80"].isna().tolist() == [False] * 200 + [True] * 3


def test_what_a_table_lacks_is_named():
    with pytest.warns(InputWarning, match="gets no forecast"):
        short = forecast("darts", DF.groupby("unique_id").tail(11))
    assert short["forecast"].isna().all()
    with pytest.raises(InputError, match="needs 'known' for every step"):
        forecast("neuralforecast", future=None)
    with pytest.raises(InputError, match="'kind' is the code of a category"):
        forecast("gluonts", DF.assign(kind=3))
    with pytest.raises(InputError, match="have no dates"):
        tsbatch.score(DF.drop(columns="ds"), model=MODELS["gluonts"]())
    with pytest.raises(InputError, match="dynamic_real_1, static_cat_1, static_real_1"):
        tsbatch.score(DF, model=Model.from_gluonts(SAVED / "gluonts"), covariates=["known"])


def test_models_of_one_name_are_numbered_in_their_order(tmp_path):
    folder = shutil.copytree(SAVED / "neuralforecast", tmp_path / "saved")
    (file,) = folder.glob("*_0.safetensors")
    for number in range(11):
        (folder / f"net_{number}.safetensors").touch()
    file.replace(folder / "net_2.safetensors")
    assert repr(Model.from_neuralforecast(folder, "net2")) == repr(MODELS["neuralforecast"]())


def test_a_file_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"hyper_parameters": Touch(), "train_sample_shape": {}}, tmp_path / "net.pt.ckpt")
    folder = shutil.copytree(SAVED / "gluonts", tmp_path / "gluonts")
    shutil.copy(tmp_path / "net.pt.ckpt", folder / "prediction-net-state.pt")
    with pytest.raises(InputError, match="darts"):
        Model.from_darts(tmp_path / "net.pt")
    with pytest.raises(InputError, match="could run code"):
        Model.from_gluonts(folder)
    assert not (tmp_path / "touched").exists()


def test_weights_of_unknown_use_are_refused(tmp_path):
    folder = shutil.copytree(SAVED / "gluonts", tmp_path / "gluonts")
    file = folder / "prediction-net-state.pt"
    torch.save(torch.load(file) | {"model.extra.weight": torch.ones(1)}, file)
    with pytest.raises(InputError, match=r"model\.extra\.weight"):
        Model.from_gluonts(folder)


def test_over_http(tmp_path):
    models = {name: make() for name, make in MODELS.items()}
    scalers = dict.fromkeys(["too long for the warm-up" * 20, "s1", "s2"], (4, 2))
    usage = {"window": WINDOW, "predicts": "window", "scaler": scalers}
    models["autoencoder"] = Model.from_torch(architectures.an_autoencoder(1), **usage)
    for name, model in models.items():
        model.save(tmp_path / f"{name}.safetensors")
    rows, ahead = DF[DF.unique_id == "s1"], FUTURE[FUTURE.unique_id == "s1"].known.tolist()
    covariates = rows[["known", "past", "kind", "size"]].to_dict("list")
    past = {"id": "s1", "values": rows.y.tolist(), "start": "2020-12-27", "freq": "h"}
    past["covariates"] = covariates
    whole = past | {"covariates": covariates | {"known": covariates["known"] + ahead}}

    def assert_same(reply, field, frame):
        given = np.array(reply["series"][0][field], float)
        np.testing.assert_allclose(given, frame[field], err_msg=json.dumps(reply)[:200])

    with serving(*SERVE, "--model", tmp_path) as server:
        for name, model in models.items():
            scores = tsbatch.score(rows, model=model, target_col="y")
            assert_same(server.ask("score", model=name, series=[past]), "expected", scores)
            if name in MODELS:
                reply = server.ask("forecast", model=name, series=[whole], horizon=6)
                assert_same(reply, "forecast", forecast(name, rows))
        tensor = {"name": "input", "shape": [1, 1, 2], "datatype": "FP32", "data": [1, 2]}
        reply = server.post("/v2/models/darts/infer", json={"inputs": [tensor]})
        assert "Use /v1/forecast" in refusal(reply, 422)
        assert server.get("/v2/models/darts").json()["inputs"] == []


def test_enough_series_fill_a_static_batch_in_rounds_of_any_size(monkeypatch):
    monkeypatch.setattr("tsbatch.predictors.stages._VALUES_AT_ONCE", 1)
    model, arguments = MODELS["darts"](), {"mode": "static", "slots": 3, "device": "cpu"}
    covariates = {"known": DF.known[:31].tolist()}
    series = [{"values": DF.y[:30].tolist(), "covariates": covariates}] * 3
    message = Message(json.dumps({"series": series, "horizon": 1}).encode())
    works = prepare_forecast(Catalog({"darts": model}, Limits()), message).work
    file = SimpleNamespace(model=model)
    with closing(ServedModel("darts", file, model, arguments, Limits(), lambda _: None)) as served:
        (result,) = asyncio.run(asyncio.wait_for(served.complete(works, None, []), 60))
    expected = tsbatch.forecast(DF[:30], 1, future=DF[30:31][FUTURE.columns], model=model)
    np.testing.assert_array_equal(result.median, expected["forecast"].repeat(3))
