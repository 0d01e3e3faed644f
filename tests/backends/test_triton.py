"""What the suite cannot see in the interpreter: compilation, races and stray accesses."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.backends.devices import GPU
from tests.networks import dense, gru, lstm, model_of, random_series
from tsbatch import Engine
from tsbatch.engine.jobs import Jobs
from tsbatch.model.network import Activation

interpreter = pytest.importorskip("triton.runtime.interpreter", reason="Linux only")

CAPABILITIES = 80, 90
TWO_BUFFERS = 2 * 16 * 256 * 4  # each holds a chunk of a cell's weights
SHARED_MEMORY = 48 * 1024  # what a block gets without asking; both allow more


def test_compiles_once_in_full_precision_within_shared_memory():
    result = subprocess.run(
        [sys.executable, "-m", "tests.backends.compile_triton", *map(str, CAPABILITIES)],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    builds = list(map(json.loads, result.stdout.splitlines()))
    assert [(build["model"], build["capability"]) for build in builds] == list(
        product(["bundled", "largest"], CAPABILITIES)
    )
    for build in builds:
        assert build["builds"] == 1
        assert build["machine_code"] > 0
        assert TWO_BUFFERS <= build["shared_memory"] <= SHARED_MEMORY
        assert build["reduced_precision"] == []


class Watch:
    """Notes each access that a GPU, whose threads keep step only at barriers, could get wrong."""

    def __init__(self, monkeypatch):
        self.faults, self.stores = set(), 0
        self._builder = builder = interpreter.interpreter_builder
        load, store = builder.create_masked_load, builder.create_masked_store
        launch = interpreter.GridExecutor.__call__

        def watched_load(pointers, mask, *rest, **options):
            self._note(pointers, mask, writes=False)
            return load(pointers, mask, *rest, **options)

        def watched_store(pointers, value, mask, *rest, **options):
            self._note(pointers, mask, writes=True)
            return store(pointers, value, mask, *rest, **options)

        def watched_launch(executor, *args, **options):
            self._begin([tensor for tensor in args if torch.is_tensor(tensor)])
            return launch(executor, *args, **options)

        monkeypatch.setattr(builder, "create_masked_load", watched_load)
        monkeypatch.setattr(builder, "create_masked_store", watched_store)
        monkeypatch.setattr(builder, "create_barrier", self.pass_barrier)
        monkeypatch.setattr(interpreter.GridExecutor, "__call__", watched_launch)

    def pass_barrier(self):
        self._phase += 1

    def _begin(self, tensors):
        self._bounds = np.array([(t.data_ptr(), t.data_ptr() + t.nbytes) for t in tensors])
        self._phase = 0
        self._reads, self._writes = defaultdict(set), defaultdict(set)

    def _note(self, pointers, mask, writes):
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape)].astype(np.int64)
        inside = (self._bounds[:, :1] <= addresses) & (addresses < self._bounds[:, 1:])
        if not inside.any(axis=0).all():
            self.faults.add("out of bounds")
        program, touched = self._builder.grid_idx, set(addresses.tolist())
        if writes and len(touched) < len(addresses):
            self.faults.add("two writes at once")
        for log in (self._writes, self._reads) if writes else (self._writes,):
            for (other, phase), earlier in log.items():
                if (other != program or phase == self._phase) and not touched.isdisjoint(earlier):
                    self.faults.add("race in a program" if other == program else "race in the grid")
        (self._writes if writes else self._reads)[program, self._phase] |= touched
        self.stores += writes


def run_every_stage():
    rng = np.random.default_rng(0)
    layers = lstm(rng, 3, 70, projection=5), gru(rng, 5, 7), dense(rng, 7, 3), Activation("softmax")
    model, (rows,), each = model_of(3, *layers), random_series([2]), np.arange(19)
    states = np.zeros((len(each), model._network.state_size), np.float32)
    jobs = Jobs(rows, 0 * each, 0 * each + 1, each % 2, states=states, load=each - 1, save=each - 1)
    with Engine(model, backend="triton", device="cpu", slots=18) as engine:
        engine._core.run(jobs)


@pytest.mark.skipif(bool(GPU), reason="needs the interpreter")
def test_no_access_races_or_leaves_its_table(monkeypatch):
    watch = Watch(monkeypatch)
    run_every_stage()
    assert watch.stores > 0
    assert watch.faults == set()


@pytest.mark.skipif(bool(GPU), reason="needs the interpreter")
def test_the_watch_notices_when_barriers_are_missing(monkeypatch):
    monkeypatch.setattr(Watch, "pass_barrier", lambda self: None)
    watch = Watch(monkeypatch)
    run_every_stage()
    assert watch.faults == {"race in a program"}
