import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import tsbatch
from tests.anomalies.machines import machine
from tsbatch import InputError

HOURS = pd.date_range("2025-03-01", periods=240, freq="h")
DAILY = {"freq": "D", "duplicates": "sum"}


@pytest.fixture(scope="module")
def wide():
    noise = np.random.default_rng(0).normal(size=(240, 8))
    frame = pd.DataFrame(20 + noise, HOURS, list("abcdefgh"))
    frame.iloc[200, 7] = 90
    return frame


def titles(figure):
    return [title for axes in figure.axes if (title := axes.get_title("left"))]


def line(axes, label):
    (found,) = (each for each in axes.lines if each.get_label() == label)
    return pd.Series(found.get_ydata(), found.get_xdata())


def test_a_forecast_follows_its_history(wide):
    result = tsbatch.forecast(wide, 4)
    figure = tsbatch.plot(wide, result)
    assert isinstance(figure, Figure)
    assert titles(figure) == list("abcdef")
    own = result[result.unique_id == "b"]
    assert line(figure.axes[1], "forecast").to_dict() == dict(
        zip(own.ds, own.forecast, strict=True)
    )
    assert line(figure.axes[1], "actual").to_dict() == wide.b[-60:].to_dict()
    legend = [text.get_text() for text in figure.legends[0].texts]
    assert legend == ["80% interval", "95% interval", "forecast", "actual"]


def test_ids_choose_the_series_and_their_order(wide):
    numbered = wide.set_axis(range(8), axis=1)
    result = tsbatch.forecast(numbered, 2)
    assert titles(tsbatch.plot(numbered, result, ids=np.array([7, 0]))) == ["7", "0"]
    assert titles(tsbatch.plot(numbered, result, 3)) == ["3"]


def test_a_longer_table_shows_what_happened(wide):
    (axes,) = tsbatch.plot(wide[["a"]], tsbatch.forecast(wide[:-10], 4)).axes
    assert line(axes, "actual").index[-1] == line(axes, "forecast").index[-1] == HOURS[-7]


def test_a_forecast_from_a_cutoff_ends_the_history_there(wide):
    result = tsbatch.forecast(wide.a, 4, cutoff=HOURS[99])
    (axes,) = tsbatch.plot(wide.a, result, cutoff=HOURS[99]).axes
    assert line(axes, "actual").to_dict() == wide.a[40:100].to_dict()
    assert list(line(axes, "forecast").index) == list(HOURS[100:104])


def test_a_column_with_a_longer_step_has_no_gaps(wide):
    mixed = wide.assign(b=wide.b[::3])
    axes = tsbatch.plot(mixed, tsbatch.score(mixed), "b").axes[0]
    assert line(axes, "actual").to_dict() == wide.b[::3].to_dict()
    assert line(axes, "expected")[1:].notna().all()


def test_a_single_step_shows_its_interval(wide):
    result = tsbatch.forecast(wide.a, 1, level=80)
    (bar,) = tsbatch.plot(wide.a, result).axes[0].collections[-1].get_segments()
    assert bar[:, 1].tolist() == result.loc[0, ["forecast-lo-80", "forecast-hi-80"]].tolist()


def test_each_window_of_a_backtest_has_its_own_line_and_cutoff(wide):
    df = pl.from_pandas(wide.a.reset_index(name="y").rename(columns={"index": "ds"}))
    result = tsbatch.backtest(df, 3, n_windows=2, step_size=1)
    (axes,) = tsbatch.plot(df, result.reverse()).axes
    expected = np.insert(result["forecast"].to_numpy(), 3, np.nan)
    np.testing.assert_array_equal(line(axes, "forecast"), expected)
    cutoffs = [each.get_xdata()[0] for each in axes.lines if each.get_label() == "cutoff"]
    assert cutoffs == list(HOURS[-5:-3])


@pytest.mark.parametrize("details", [False, True])
def test_scores_show_the_most_anomalous_first(wide, details):
    figure = tsbatch.plot(wide, tsbatch.score(wide, details=details))
    above, below = figure.axes[:2]
    assert (titles(figure)[0], len(titles(figure))) == ("h", 6)
    assert list(line(below, "alarm").index) == [HOURS[200]]
    assert [text.get_text() for text in above.texts] == ["spike"] * details


def test_joint_scores_show_the_columns_to_blame():
    frame = machine(600)
    frame.loc[500:520, "load"] += 200
    figure = tsbatch.plot(frame, tsbatch.score(frame, joint=True))
    assert figure.axes[0].get_yticklabels()[0].get_text() == "load"


def test_streams_results_are_drawn_too(wide):
    with tsbatch.Streams() as streams:
        streams.score(wide)
        ahead, latest = streams.forecast(3), streams.scores()
    assert line(tsbatch.plot(wide, ahead).axes[0], "forecast").tolist() == [*ahead.forecast[:3]]
    axes = tsbatch.plot(wide, latest, "c").axes[0]
    assert (line(axes, "expected").count(), axes.get_title("right")) == (32, "32 of 240 steps")


def test_a_long_series_is_cut_to_the_steps_around_its_highest_score(wide, monkeypatch):
    monkeypatch.setattr("tsbatch.plots.scores._MOST_STEPS", 40)
    drawn = line(tsbatch.plot(wide, tsbatch.score(wide), "h").axes[0], "actual")
    assert drawn.to_dict() == wide.h[170:210].to_dict()


@pytest.mark.filterwarnings("ignore::tsbatch.InputWarning")
@pytest.mark.parametrize("call", [lambda *a, **k: tsbatch.forecast(*a, 3, **k), tsbatch.score])
def test_series_are_drawn_as_they_were_placed(call):
    hours = pd.date_range("2025-03-01", periods=24 * 58, freq="h")
    series = pd.Series(np.random.default_rng(0).uniform(size=len(hours)), hours)
    result = call(series, **DAILY)
    drawn = line(tsbatch.plot(series, result, **DAILY).axes[0], "actual")
    np.testing.assert_allclose(drawn, series.resample("D").sum())
    with pytest.raises(InputError, match="another frequency"):
        tsbatch.plot(series, result)


def test_dates_that_are_numbers_are_drawn_as_dates():
    df = pd.DataFrame({"date": [20250129, 20250130, 20250131, 20250201], "y": [1, 2, 3, 4]})
    drawn = line(tsbatch.plot(df, tsbatch.forecast(df, 1)).axes[0], "forecast")
    assert list(drawn.index) == [pd.Timestamp("2025-02-02")]


def test_the_axes_name_the_value_column_and_both_ends_of_the_time():
    hours = pd.date_range(end="2012-12-30 23:00", periods=200, freq="h")
    df = pd.DataFrame({"unique_id": "a", "ds": hours, "load": np.arange(200) % 24})
    figure = tsbatch.plot(df, tsbatch.forecast(df, 30))
    figure.draw_without_rendering()
    assert figure.axes[0].get_ylabel() == "load"
    assert figure.axes[0].xaxis.get_offset_text().get_text() == "2012-Dec to 2013-Jan"


@pytest.mark.filterwarnings("error")
def test_a_notebook_shows_it_and_names_stay_text(wide):
    odd = wide[["a", "b"]].set_axis([r"$\oops{$", "東京\n"], axis=1)
    for result in tsbatch.forecast(odd, 2), tsbatch.score(odd, joint=True):
        assert tsbatch.plot(odd, result)._repr_png_().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("ignore::tsbatch.InputWarning", "error::RuntimeWarning")
@pytest.mark.parametrize(
    "series",
    [
        pd.Series(np.tile([1.7e308, -1.7e308, 1], 20)),
        pd.Series(np.tile([5e-324, 1e-320, 0], 20)),
        pd.Series(np.arange(60) % 7, (np.datetime64("9939") + np.arange(60)).astype("M8[s]")),
        pd.Series(np.arange(60) % 7, (np.datetime64("0001") + np.arange(60)).astype("M8[s]")),
    ],
    ids=["huge", "tiny", "late", "early"],
)
def test_extremes_are_drawn_within_the_axes(series):
    for result in tsbatch.forecast(series, 1), tsbatch.score(series):
        figure = tsbatch.plot(series, result)
        figure.draw_without_rendering()
        (low, high), drawn = figure.axes[0].get_ylim(), line(figure.axes[0], "actual")
        assert low <= drawn.min() < drawn.max() <= high < np.inf


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda df: (tsbatch.forecast(df, 2), df), "the table first"),
        (lambda df: (df, tsbatch.incidents(df)), "a row for each step"),
        (lambda df: (df, tsbatch.score(df, summary=True)), "a row for each step"),
        (lambda df: (df, tsbatch.forecast(df, 2, total=True)), "total or samples"),
        (lambda df: (df, tsbatch.forecast(df, 2, samples=2)), "total or samples"),
        (lambda df: (df, tsbatch.backtest(df, 2, 1, total=True)), "total or samples"),
        (lambda df: (df, tsbatch.forecast(df, 2)[:0]), "no rows"),
        (lambda df: (df, tsbatch.forecast(df, 2), ["a", "z"]), "to draw: 'z'. There are .* 'a'"),
        (lambda df: (df, tsbatch.forecast(df, 2), []), "from 1 to 50"),
        (lambda df: (df.add_prefix("x"), tsbatch.forecast(df, 2)), "no series 'a'"),
        (lambda df: (df[:100], tsbatch.score(df[100:])), "none of its times"),
    ],
)
def test_what_cannot_be_drawn(wide, arguments, message):
    with pytest.raises(InputError, match=message):
        tsbatch.plot(*arguments(wide))
