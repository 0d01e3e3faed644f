"""Imported models on arrays, against plain PyTorch loops."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch import nn

from tests.model.importers.support import assert_close, gru, lstm, torch_output
from tsbatch import InputError, Model
from tsbatch.anomalies.detector import Detector
from tsbatch.arrays import offsets_of
from tsbatch.engine.core import EngineCore
from tsbatch.engine.task import complete
from tsbatch.errors import Notices
from tsbatch.predictors.registry import predictor_for
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Statistics
from tsbatch.tasks.backtest import Cuts, backtest_panel
from tsbatch.tasks.forecast import forecast_panel
from tsbatch.tasks.outputs import Outputs
from tsbatch.tasks.run import run_work
from tsbatch.tasks.score import score_panel

KINDS = {
    "next": (1, 1, {}),
    "windowed": (1, 1, {"window": 6}),
    "own output scale": (1, 1, {"output_scaler": (9.0, 3.0)}),
    "covariate": (2, 1, {"inputs": ["x", "y"], "outputs": "y", "predicts": "next"}),
    "both predicted": (2, 2, {"inputs": ["x", "y"], "predicts": "next"}),
    "swapped": (2, 2, {"inputs": ["x", "y"], "outputs": ["y", "x"], "predicts": "next"}),
    "horizon": (1, 11, {"predicts": "horizon"}),
    "windowed horizon": (
        2,
        11,
        {"inputs": ["x", "y"], "outputs": "y", "predicts": "horizon", "window": 4},
    ),
}


class Case:
    """A model, and what plain PyTorch makes of it. The target is the last column."""

    def __init__(self, kind, backend="numba"):
        torch.manual_seed(1)
        self.width, outputs, self.options = KINDS[kind]
        self.rnn, self.head = lstm(self.width, 8, 2), nn.Linear(8, outputs)
        for weight in self.rnn.parameters():
            nn.init.normal_(weight, std=0.5)
        self.mean, self.std = np.array([[-3.0, 10.0], [0.5, 2.0]])[:, -self.width :]
        scaler = self.mean, self.std
        self.model = Model.from_torch(self.rnn, self.head, scaler=scaler, **self.options)
        self.predicted = {"both predicted": [0, 1], "swapped": [1, 0]}.get(kind, [-1])
        self.warnings = []
        self.notices = Notices(self.warnings.append)
        self.predictor = predictor_for(self.model, ["y"])
        self.engine = EngineCore(self.model, backend=backend, device="cpu")

    def series(self, *lengths):
        rng = np.random.default_rng(0)
        return [rng.normal(self.mean, self.std, (n, self.width)) for n in lengths]

    def output(self, rows):
        rows = ((rows - self.mean) / self.std)[-self.options.get("window", 0) :]
        raw = torch_output(self.head, torch_output(self.rnn, rows.astype(np.float32))[-1])
        default = self.mean[self.predicted], self.std[self.predicted]
        center, scale = self.options.get("output_scaler", default)
        return raw * scale + center

    def loop(self, rows, future):
        if self.options.get("predicts") == "horizon":
            return self.output(rows)[: len(future)]
        for row in future.copy():
            row[self.predicted] = self.output(rows)
            rows = np.vstack([rows, row])
        return rows[-len(future) :, -1]

    def do(self, task):
        return complete(task, self.engine)

    def run(self, series, last=False):
        panel = replace(panel_of(series), covariates=np.concatenate(series))
        return self.do(run_work(self.predictor, panel, last, self.notices)(slots=24))

    def forecast(self, series, futures, levels=(80,)):
        panel = replace(panel_of(series), future=np.stack(futures)[..., :-1])
        self.predictor.check_forecast(panel.lengths, panel.future, self.notices)
        self.predictor.check_history(panel, self.notices)
        return self.do(forecast_panel(self.predictor, panel, Outputs(tuple(levels))))

    def score(self, series):
        self.predictor.check_history(panel_of(series), self.notices)
        return self.do(score_panel(self.predictor, panel_of(series), [99], None))


def panel_of(series):
    rows, offsets = np.concatenate(series), offsets_of(np.array([len(s) for s in series]))
    return Panel(rows[:, -1].copy(), offsets, np.zeros((len(series), 2)), rows[:, :-1].copy())


def assert_same_bits(actual, expected):
    for name in ("median", "lower", "upper"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    made = Case(request.param)
    with made.engine:
        yield made


@pytest.fixture
def small_rounds(monkeypatch):
    monkeypatch.setattr("tsbatch.predictors.imported.predictor.ROUND_STEPS", 37)
    monkeypatch.setattr("tsbatch.predictors.rounds.GROUP_SERIES", 2)


def test_run_gives_the_output_at_each_step(case, small_rounds):
    series = case.series(30, 1, 0, 25, 9)
    each = [case.output(rows[: step + 1]) for rows in series for step in range(len(rows))]
    assert_close(case.run(series), each)
    last = case.run(series, last=True)
    assert np.isnan(last[2]).all()
    assert_close(np.delete(last, 2, 0), [case.output(rows) for rows in series if len(rows)])


@pytest.mark.parametrize("horizon", [1, 2, 9])
def test_forecasts_are_those_of_a_plain_loop(case, horizon, small_rounds):
    series, futures = case.series(40, 1, 7), case.series(*[horizon] * 3)
    expected = np.concatenate([case.loop(*pair) for pair in zip(series, futures, strict=True)])
    assert_close(case.forecast(series, futures).median, expected)
    assert_close(case.forecast(series, futures, levels=()).median, expected)


@pytest.mark.parametrize(("kind", "ticks"), [("next", 20 + 8), ("windowed", 6 + 8 * 6)])
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_feedback_takes_a_tick_a_step_and_a_window_a_round(kind, ticks, backend):
    case = Case(kind, backend)
    series, future = case.series(20, 9)
    with EngineCore(case.model, backend=backend, device="cpu", slots=32) as case.engine:
        assert_close(case.forecast([series], [future]).median, case.loop(series, future))
        assert case.engine.stats.ticks == ticks


def test_a_backtest_is_a_forecast_from_each_cut(case, small_rounds):
    rows = case.series(700, 30, 5, 60)
    series, cuts = np.array([0, 0, 0, 1, 3, 3]), np.array([20, 23, 690, 25, 1, 50])
    pasts = [rows[s][:cut] for s, cut in zip(series, cuts, strict=True)]
    futures = [rows[s][cut : cut + 5] for s, cut in zip(series, cuts, strict=True)]
    result = case.do(
        backtest_panel(case.predictor, panel_of(rows), Cuts(series, cuts), 5, Outputs((80,)))
    )
    assert_same_bits(result, case.forecast(pasts, futures))


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 520), st.integers(0, 90)), max_size=4))
def test_pieces_give_the_bits_of_the_whole(case, cuts):
    series, futures = case.series(520, 90), case.series(7, 7)
    series[0][[0, 1, 200, 201, 519], -1] = series[1][[0, 50], 0] = np.nan
    state, detector, scores = case.predictor.start(np.zeros((2, 2))), Detector(2), [[], []]
    for starts, ends in pairwise(np.sort([(0, 0), *cuts, (520, 90)], axis=0)):
        panel = panel_of([rows[a:b] for rows, a, b in zip(series, starts, ends, strict=True)])
        piece = detector.score(panel, case.do(case.predictor.advance(state, panel, [99])), None)
        table = np.column_stack([piece.expected.upper[0], piece.anomaly_score, piece.nll])
        for kept, own in zip(scores, np.split(table, [panel.offsets[1]]), strict=True):
            kept.append(own)
    whole = case.score(series)
    expected = np.column_stack([whole.expected.upper[0], whole.anomaly_score, whole.nll])
    np.testing.assert_array_equal(np.concatenate(scores[0] + scores[1]), expected)

    before = [array.tobytes() for array in case.predictor.arrays(state)]
    future = np.stack(futures)[..., :-1]
    ahead = case.do(case.predictor.look_ahead(state, np.arange(2), future, Statistics((80,))))
    assert_same_bits(ahead, case.forecast(series, futures))
    assert before == [array.tobytes() for array in case.predictor.arrays(state)]


def test_a_score_rests_on_the_errors_before_it(case):
    [rows] = case.series(260)
    rows[240, -1] += 100
    scores = case.score([rows])
    expected = scores.expected.median
    assert np.isnan(expected[0])
    assert_close(expected[[1, 77]], [case.loop(rows[:n], rows[n : n + 1])[0] for n in (1, 77)])
    errors = (rows[:, -1] - expected)[100:230]
    law = stats.t(len(errors), expected[230], np.sqrt(np.mean(errors**2)))
    assert scores.expected.upper[0, 230] == pytest.approx(law.ppf(0.995))
    assert scores.nll[230] == pytest.approx(-law.logpdf(rows[230, -1]))
    assert np.flatnonzero(scores.anomaly)[0] == 240 == np.argmax(scores.anomaly_score)


def test_a_missing_value_is_the_last_known_one(case):
    [rows] = case.series(20)
    gappy, filled = rows.copy(), rows.copy()
    gappy[[0, 1, 8, 9], -1], filled[[8, 9], -1] = np.nan, rows[7, -1]
    case.warnings.clear()
    outputs = case.run([gappy])
    assert "4 of the model's input values are missing" in case.warnings[0]
    assert np.isnan(outputs[:2]).all()
    np.testing.assert_array_equal(outputs[2:], case.run([filled[2:]]))
    scores = case.score([gappy])
    assert np.isnan(scores.anomaly_score[8])
    assert not scores.anomaly.any()


def test_a_series_without_values_has_no_forecast_and_harms_no_other(case):
    rows, future = case.series(20, 4)
    result = case.forecast([rows * np.nan, rows[:0], rows], [future] * 3)
    assert np.isnan(result.median[:8]).all()
    np.testing.assert_array_equal(result.upper[:, 8:], case.forecast([rows], [future]).upper)


def test_the_last_steps_covariates_are_not_needed():
    case = Case("covariate")
    rows, future = case.series(20, 2)
    expected, future[-1] = case.loop(rows, future), np.nan
    with case.engine:
        assert_close(case.forecast([rows], [future]).median, expected)
    assert case.warnings == []


def test_a_series_shorter_than_the_window_is_reported():
    case = Case("windowed")
    case.run(case.series(6, 5), last=True)
    assert "In 1 of 2 cases" in case.warnings[0]


def echo(gain, outputs=1, **options):
    """A GRU whose outputs are `gain`, `gain ** 2`, ... times its last input."""
    rnn, head = gru(1, 1), nn.Linear(1, outputs, bias=False)
    with torch.no_grad():
        for weight in rnn.parameters():
            weight.zero_()
        rnn.bias_ih_l0[1], rnn.weight_ih_l0[2] = -30, 1e-3
        head.weight[:, 0] = 1e3 * gain ** torch.arange(1, outputs + 1)
    return Model.from_torch(rnn, head, **options)


@pytest.mark.parametrize("gain", [0.0, 0.8, 1.0])
@pytest.mark.parametrize("options", [{}, {"outputs": 12, "predicts": "horizon"}], ids=str)
def test_intervals_cover_what_they_say_at_every_lead(gain, options):
    values = np.random.default_rng(3).normal(size=(1500, 212))
    for step in range(1, 212):
        values[:, step] += gain * values[:, step - 1]
    model = echo(gain, **options)
    panel = replace(panel_of(list(values[:, :200, None])), future=np.empty((1500, 12, 0)))
    task = forecast_panel(predictor_for(model), panel, Outputs((80,)))
    with EngineCore(model, device="cpu") as engine:
        result = complete(task, engine)
    actual = values[:, 200:].ravel()
    inside = (result.lower[0] <= actual) & (actual <= result.upper[0])
    np.testing.assert_allclose(inside.reshape(-1, 12).mean(axis=0), 0.8, atol=0.04)


def test_what_a_model_cannot_predict_is_refused():
    with pytest.raises(InputError, match="use run"):
        predictor_for(Model.from_torch(lstm())).require("forecast")
    with pytest.raises(InputError, match="predicts y, and not 'x'"):
        predictor_for(Case("covariate").model, ["x"]).require("forecast")
    case = Case("horizon")
    with pytest.raises(InputError, match="11 steps at once"):
        case.forecast(case.series(20), case.series(12))
