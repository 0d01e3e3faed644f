"""Streams with covariates, holidays and clock changes."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tsbatch
from tests.tasks.shops import closed_on_holidays, past_and_future, shops, with_effects
from tests.tasks.test_effects import KNOWN, across_a_clock_change


def in_pieces(streams, rows, cuts, **options):
    pieces = (rows[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True))
    return pd.concat([streams.score(piece, **options) for piece in pieces], ignore_index=True)


@pytest.mark.parametrize(
    "outputs",
    [
        {"quantiles": [0.9], "bounds": (0, 500)},
        {"total": True, "mean": True},
        {"samples": 3, "seed": 5},
    ],
)
def test_pieces_give_the_bits_of_the_whole(outputs, tmp_path):
    past, future = past_and_future(closed_on_holidays(with_effects(shops(2, 400)), 0.4), 14)
    past, known = past.sort_values("ds", ignore_index=True), {"covariates": KNOWN, "holidays": "DE"}
    with tsbatch.Streams(tmp_path / "state.db") as streams:
        scores = in_pieces(streams, past, [4, 60, 62, 500], **known)
    assert_frame_equal(scores, tsbatch.score(past, **known), check_exact=True)
    with tsbatch.Streams(tmp_path / "state.db") as streams:
        result = streams.forecast(14, future=future, **outputs)
    expected = tsbatch.forecast(past, 14, future=future, **known, **outputs)
    assert_frame_equal(result, expected, check_exact=True)


@pytest.mark.parametrize("zone_is_named", [True, False])
def test_a_clock_change_in_a_stream(zone_is_named):
    rows = across_a_clock_change("2025-03-10", "2025-04-02", "sun")
    rows = rows if zone_is_named else rows.assign(ds=rows.ds.map(pd.Timestamp.isoformat))
    with tsbatch.Streams() as streams:
        scores = in_pieces(streams, rows, [400, 481, 482, 483, 500])
        ahead = streams.forecast(24)
    np.testing.assert_array_equal(scores.expected, tsbatch.score(rows).expected)
    np.testing.assert_array_equal(ahead.forecast, tsbatch.forecast(rows, 24).forecast)


def test_each_stream_keeps_its_own_holidays():
    sales = closed_on_holidays(shops(3, 400), 0.4)
    regions = {"shop0": "DE", "shop1": None, "shop2": "US"}
    past, later = past_and_future(sales, 45)
    with tsbatch.Streams() as streams:
        for name, region in regions.items():
            streams.score(past[past.unique_id == name], holidays=region)
        streams.score(later)
        ahead = streams.forecast(60)
    parts = [
        tsbatch.forecast(own, 60, holidays=regions[name])
        for name, own in sales.groupby("unique_id")
    ]
    assert_frame_equal(ahead, pd.concat(parts, ignore_index=True), check_exact=True)


@pytest.mark.parametrize(
    "options", [{}, {"covariates": "price"}, {"covariates": "promo", "holidays": "US"}]
)
def test_other_inputs_are_refused_and_change_nothing(options):
    past, later = past_and_future(shops(1, 40), 5)
    with tsbatch.Streams() as streams:
        streams.score(past, covariates="promo", holidays="DE")
        with pytest.raises(
            tsbatch.InputError, match="the covariates 'promo' and the holidays of DE"
        ):
            streams.score(later, **options)
        with pytest.raises(tsbatch.InputError, match="needs 'promo' for every step"):
            streams.forecast(3)
        assert streams.info().points.tolist() == [35]
