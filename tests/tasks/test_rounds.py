"""Groups and rounds: they cover the work, bound its memory and fill an engine's slots."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tsbatch
from tsbatch import Engine, Model
from tsbatch.arrays import offsets_of, ranges
from tsbatch.predictors.rounds import groups, rounds


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 40), max_size=12), st.integers(1, 30), st.integers(1, 5))
def test_rounds_take_each_step_once_and_in_order(lengths, budget, slots):
    offsets, taken, kept = offsets_of(np.array(lengths, np.int64)), [[] for _ in lengths], 0
    for series, starts, steps, first_rows, keep in rounds(
        offsets[:-1], offsets[1:], 3, budget, slots
    ):
        assert (np.diff(series) > 0).all()
        assert first_rows.tolist() == offsets_of(steps)[:-1].tolist()
        assert steps.sum() < 2 * budget
        kept += keep.sum()
        for own, step in zip(series.repeat(steps), ranges(starts, steps), strict=True):
            taken[own].append(step - offsets[own])
    assert taken == [list(range(length)) for length in lengths]
    assert kept == np.minimum(lengths, 3).sum()


@pytest.mark.parametrize(
    ("series", "slots", "sizes"), [(0, 256, [0]), (21, 256, [7, 7, 7]), (21, 512, [10, 11])]
)
def test_groups_are_even_and_grow_with_the_slots(series, slots, sizes):
    assert [len(range(series)[group]) for group in groups(series, 10, slots)] == sizes


def imported():
    torch.manual_seed(0)
    return Model.from_torch(torch.nn.LSTM(1, 4), torch.nn.Linear(4, 1), predicts="next")


@pytest.mark.parametrize("make_model", [Model.load, imported])
def test_a_large_forecast_fills_thousands_of_slots_and_keeps_its_bits(make_model):
    rng, model = np.random.default_rng(0), make_model()
    lengths = rng.integers(50, 250, 8000)
    ids, times = np.arange(len(lengths)).repeat(lengths), ranges(0 * lengths, lengths)
    table = pd.DataFrame({"unique_id": ids, "ds": times, "y": rng.random(len(ids))})
    with Engine(model, slots=4096, device="cpu") as engine:
        result = tsbatch.forecast(table, 12, engine=engine)
        assert engine.stats.occupancy > 0.8
    with Engine(model, device="cpu", threads=1) as engine:
        few = tsbatch.forecast(table[ids < 300], 12, engine=engine)
    pd.testing.assert_frame_equal(result[: len(few)], few, check_exact=True)
