import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.tasks.native import HOURLY, panel
from tsbatch import Engine, Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.training.generator.hard_cases import with_hard_cases
from tsbatch.training.net import Net
from tsbatch.training.optimiser import Soap, _Moments
from tsbatch.training.split import Split


def test_generated_series_are_finite_varied_and_seeded():
    episodes = list(islice(with_hard_cases(0), 1000))
    assert all(np.isfinite(np.fmax(episode.values, episode.shown)).all() for episode in episodes)
    assert {(0, 0), (12, 0), HOURLY, (1440, 10080)} < {episode.seasons for episode in episodes}
    kinds = [
        (np.isnan(each.shown).any(), (each.values < 0).any(), (each.values == 0).mean() > 0.5)
        for each in episodes
    ]
    assert np.mean(kinds, axis=0).min() > 0.02
    for episode, again in zip(episodes[:20], with_hard_cases(0), strict=False):
        np.testing.assert_array_equal(episode.shown, again.shown)


@pytest.mark.parametrize("horizon", [1, 24, 300])
def test_training_never_sees_what_is_validated_on(horizon):
    series = [np.arange(steps) + 1e6 * index for index, steps in enumerate([2, 30, 700, 30_000])]
    split = Split.of(panel(series, HOURLY), horizon)
    windows = split.validation(0)
    starts = windows.panel.offsets[windows.series] + windows.cuts
    held_out = windows.panel.values[starts[:, None] + np.arange(horizon)]
    assert held_out.max() == series[-1][-1]
    seen = np.concatenate([each.values for each in islice(split.episodes(0), 300)])
    assert not np.isin(held_out, seen).any()


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_the_engine_computes_what_was_trained(cell):
    torch.manual_seed(0)
    net, rows = Net(5, cell, 12, 2), torch.randn(30, 1, 5)
    torch.nn.init.normal_(net.output.weight)
    with Engine(Model(net.to_network(), NativeSpec()), device="cpu") as engine:
        (outputs,) = engine.run([rows[:, 0].numpy()])
    wider = Net.from_network(net.to_network(), 7)
    for each, inputs in ((net, rows), (wider, torch.cat([rows, torch.randn(30, 1, 2)], 2))):
        expected = each.decode(each.recur(each.encode(inputs), each.zero_state(1))[0])
        np.testing.assert_allclose(outputs, expected[:, 0].detach(), atol=1e-5)


def error_on_correlated_inputs():
    torch.manual_seed(0)
    inputs, truth = torch.randn(4096, 1) + 0.05 * torch.randn(4096, 8), 0.1 * torch.randn(8, 4)
    weight = torch.zeros(8, 4, requires_grad=True)
    soap = Soap([weight])
    for step, rows in enumerate(torch.randint(4096, (800, 64))):
        weight.grad = None
        (inputs[rows] @ (weight - truth)).square().mean().backward()
        soap.step(0.01 * (1 - step / 800))
    return (weight - truth).norm()


def test_the_optimiser_beats_adam_on_correlated_inputs(monkeypatch):
    rotated = error_on_correlated_inputs()
    monkeypatch.setattr(_Moments, "_rebase", lambda moments: None)  # which leaves plain Adam
    assert rotated < error_on_correlated_inputs() / 2


def test_the_recipe_runs_and_makes_the_bundled_shape(tmp_path):
    path, recipe = tmp_path / "trial.safetensors", Path(__file__).parents[2] / "models/bundled.py"
    subprocess.run([sys.executable, recipe, "--steps", "2", "-o", path], check=True)
    assert repr(Model.load(path)) == repr(Model.load())
