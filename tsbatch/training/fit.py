"""A training run on a user's series: learn within a budget, validate, and keep the best."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from statistics import NormalDist
from typing import Any

import torch

from tsbatch.engine.core import EngineCore
from tsbatch.engine.task import complete
from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.model.network import Dense
from tsbatch.predictors.native_v2.columns import Columns
from tsbatch.predictors.native_v2.distribution import SCALE
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.registry import predictor_for, trainable_spec
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction
from tsbatch.tasks.backtest import Cuts, backtest_panel
from tsbatch.tasks.evaluate import Windows, average
from tsbatch.tasks.outputs import Outputs
from tsbatch.tasks.score import Score
from tsbatch.training.batches import Episode, Minibatches
from tsbatch.training.generator.episodes import generated_episodes
from tsbatch.training.learner import Learner
from tsbatch.training.net import Net
from tsbatch.training.report import LEVELS, Accuracy, Report
from tsbatch.training.settings import TrainingSettings
from tsbatch.training.split import Split

_SLOTS = 48
_RATE, _TUNING_RATE = 4e-3, 1.5e-3
_VALIDATIONS = (0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 1.0)
"""Shares of the budget. They start close together, since a small data set is soon overlearnt."""
_GENERATED_EVERY = 8
"""Some episodes are generated, so that the model stays sound on what the user's series lack."""


@dataclass(frozen=True)
class _Candidate:
    model: Model
    steps: int
    accuracy: Accuracy


def fit(
    score: Score,
    panel: Panel,
    settings: TrainingSettings,
    on_progress: Callable[[float, float], None],
) -> tuple[Model, Report]:
    """`panel` is a `score.history`, with the model to start from.

    `on_progress` is told the share of the budget spent, and the best MASE so far.
    """
    start, known = score.context.model, (score.predictor.covariates, score.predictor.holidays)
    split = Split.of(panel, settings.horizon)
    spec, windows = split.spec(trainable_spec(start), *known), split.validation(settings.seed)
    naive = _accuracy(windows, windows.seasonal_naive(LEVELS))
    if math.isnan(naive.loss):
        raise InputError(
            "There is nothing to validate on: the series are constant, or repeat exactly. "
            "Use the bundled model, which needs no training."
        )
    columns = Columns.of(spec)
    net = _starting_net(start, settings, columns.row_width).to(_device(settings.device))
    batches = Minibatches(_episodes(split, settings.seed), _SLOTS, columns)
    learner = Learner(net, batches, _SLOTS, _TUNING_RATE if settings.is_fine_tuning else _RATE)
    untuned = _validate(start, score.predictor, windows)

    def candidate() -> _Candidate:
        model = Model(net.to_network(), spec)
        return _calibrated(model, learner.steps, windows, min(untuned.coverage, LEVELS[-1]))

    best = candidate()

    def keep_if_better() -> None:
        nonlocal best
        best = _better(best, candidate())

    interrupted, began, spent = False, time.monotonic(), 0.0
    try:
        for checkpoint in _VALIDATIONS:
            if spent >= checkpoint:
                continue
            while spent < checkpoint:
                learner.step(spent)
                spent = settings.progress(learner.steps, time.monotonic() - began)
                on_progress(min(spent, 1.0), best.accuracy.mase)
            keep_if_better()
    except KeyboardInterrupt:
        interrupted = True
        with suppress(KeyboardInterrupt):  # a second one does not wait for this
            keep_if_better()
    name = "bundled" if settings.model is None else "starting model"
    accuracies = {"trained": best.accuracy, name: untuned, "seasonal naive": naive}
    return best.model, Report(accuracies, len(windows.cuts), learner.steps, best.steps, interrupted)


def _better(best: _Candidate, latest: _Candidate) -> _Candidate:
    return latest if latest.accuracy.loss < best.accuracy.loss else best


def _starting_net(start: Model, settings: TrainingSettings, inputs: int) -> Net:
    with torch.random.fork_rng(devices=[]):  # the caller's own random numbers are left alone
        torch.default_generator.manual_seed(int(settings.seed))
        if settings.is_fine_tuning:
            return Net.from_network(start._network, inputs)
        units, layers = int(settings.hidden_size or 64), int(settings.layers or 1)
        return Net(inputs, settings.cell, units, layers)


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        probe = torch.zeros(1, dtype=torch.float64, device=name).add(1)
        probe.cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"Cannot train on the device {name!r} ({error}). Use 'cpu'.") from error
    return probe.device


def _episodes(split: Split, seed: int) -> Iterator[Episode]:
    own, generated = split.episodes(seed), generated_episodes(seed)
    return (next(own if index % _GENERATED_EVERY else generated) for index in count(1))


def _calibrated(model: Model, steps: int, windows: Windows, coverage: float) -> _Candidate:
    """With its intervals widened until they cover as much of the held-out values as they should.

    A network comes to know its training data too well, and then expects too small errors.
    """
    accuracy = _validate(model, predictor_for(model), windows)
    for _ in range(5):
        if not 0 < accuracy.coverage < coverage:
            break
        shares = coverage + 1.0, accuracy.coverage  # a little over, since coverage moves in steps
        wanted, given = (NormalDist().inv_cdf(0.5 + share / 200) for share in shares)
        *layers, last = model._network.layers
        assert isinstance(last, Dense)
        bias = last.bias.copy()
        bias[SCALE] += math.log(wanted / given)
        network = replace(model._network, layers=(*layers, Dense(last.weight, bias)))
        model = Model(network, trainable_spec(model))
        accuracy = _validate(model, predictor_for(model), windows)
    return _Candidate(model, steps, accuracy)


def _validate(model: Model, predictor: Predictor[Any], windows: Windows) -> Accuracy:
    """By the code that will run the model, so that the figures are the ones a user will get."""
    cuts = Cuts(windows.series, windows.cuts)
    task = backtest_panel(predictor, windows.panel, cuts, windows.horizon, Outputs(LEVELS))
    with EngineCore(model, device="cpu") as engine:
        return _accuracy(windows, complete(task, engine))


def _accuracy(windows: Windows, prediction: Prediction) -> Accuracy:
    metrics = windows.accuracy(prediction, LEVELS)
    loss = metrics["quantile loss"] / windows.scales()
    return Accuracy(*map(average, (metrics["MASE"], loss, metrics["coverage 80"])))
