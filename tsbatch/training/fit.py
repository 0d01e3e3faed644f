"""A training run on a user's series: learn within a budget, validate, and keep the best."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch

from tsbatch.engine.core import EngineCore
from tsbatch.engine.task import complete
from tsbatch.errors import InputError
from tsbatch.model.bundled import NATIVE_V1
from tsbatch.model.model import Model, bundled
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.native_v1.fold import row_width
from tsbatch.predictors.registry import predictor_for
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction
from tsbatch.tasks.backtest import Cuts, backtest_panel
from tsbatch.tasks.evaluate import Windows, average
from tsbatch.training.batches import Episode
from tsbatch.training.generator.episodes import generated_episodes
from tsbatch.training.learner import Learner
from tsbatch.training.net import Net
from tsbatch.training.report import LEVELS, Accuracy, Report
from tsbatch.training.settings import TrainingSettings
from tsbatch.training.split import Split

_SLOTS = 48
_RATE = 4e-3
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
    panel: Panel, settings: TrainingSettings, on_progress: Callable[[float, float], None]
) -> tuple[Model, Report]:
    """`on_progress` is told the share of the budget spent, and the best MASE so far."""
    split = Split.of(panel, settings.horizon)
    spec, windows = split.spec(tuple(settings.covariates)), split.validation(settings.seed)
    naive = _accuracy(windows, windows.seasonal_naive(LEVELS))
    if math.isnan(naive.loss):
        raise InputError(
            "There is nothing to validate on: the series are constant, or repeat exactly. "
            "Use the bundled model, which needs no training."
        )
    net = _starting_net(settings, spec).to(_device(settings.device))
    learner = Learner(net, _episodes(split, spec, settings.seed), _SLOTS, _RATE)

    def candidate() -> _Candidate:
        model = Model(net.to_network(), spec)
        return _Candidate(model, learner.steps, _validate(model, windows))

    best = candidate()
    untuned = best.accuracy if settings.is_fine_tuning else _validate(Model.load(), _plain(windows))

    def keep_if_better() -> None:
        nonlocal best
        best = min(best, candidate(), key=lambda each: each.accuracy.loss)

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
    accuracies = {"trained": best.accuracy, "bundled": untuned, "seasonal naive": naive}
    return best.model, Report(accuracies, len(windows.cuts), learner.steps, best.steps, interrupted)


def _starting_net(settings: TrainingSettings, spec: NativeSpec) -> Net:
    inputs = row_width(len(spec.covariates))
    with torch.random.fork_rng(devices=[]):  # the caller's own random numbers are left alone
        torch.default_generator.manual_seed(int(settings.seed))
        if settings.is_fine_tuning:
            return Net.from_network(bundled(NATIVE_V1)._network, inputs)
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


def _episodes(split: Split, spec: NativeSpec, seed: int) -> Iterator[Episode]:
    own, generated = split.episodes(spec, seed), generated_episodes(seed)
    for index in count(1):
        if index % _GENERATED_EVERY:
            yield next(own)
        else:
            episode = next(generated)
            yield replace(episode, covariates=np.zeros((len(episode.values), len(spec.covariates))))


def _validate(model: Model, windows: Windows) -> Accuracy:
    """By the code that will run the model, so that the figures are the ones a user will get."""
    cuts = Cuts(windows.series, windows.cuts)
    task = backtest_panel(predictor_for(model), windows.panel, cuts, windows.horizon, LEVELS)
    with EngineCore(model, device="cpu") as engine:
        return _accuracy(windows, complete(task, engine))


def _plain(windows: Windows) -> Windows:
    """Without the covariates, which the bundled model does not read."""
    none = np.empty((len(windows.panel.values), 0))
    return replace(windows, panel=replace(windows.panel, covariates=none))


def _accuracy(windows: Windows, prediction: Prediction) -> Accuracy:
    metrics = windows.accuracy(prediction, LEVELS)
    loss = metrics["quantile loss"] / windows.scales()
    return Accuracy(*map(average, (metrics["MASE"], loss, metrics["coverage 80"])))
