"""Networks that run in stages, held to their originals through the public functions."""

import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import tsbatch
from tests.model.importers import architectures
from tests.model.importers.architectures import ANY_LENGTH, ON_WINDOWS
from tests.model.importers.support import (
    EXPORT_WARNINGS,
    NAMES,
    WINDOW,
    Net,
    assert_close,
    assert_runs_on_windows,
    export,
    frame,
    gru,
    lstm,
    noise,
    outputs,
    torch_output,
)
from tsbatch import InputError, InputWarning, Model

pytestmark = EXPORT_WARNINGS

ALL = ANY_LENGTH | ON_WINDOWS


@pytest.mark.parametrize("name", ALL)
def test_pytorch_on_windows(name, tmp_path):
    net = ALL[name]()
    Model.from_torch(net, inputs=NAMES, window=WINDOW).save(tmp_path / "model")
    assert_runs_on_windows(Model.load(tmp_path / "model"), lambda x: torch_output(net, x))


@pytest.mark.parametrize("name", ALL)
def test_onnx_on_windows(name, tmp_path):
    net = ALL[name]()
    export(net, tmp_path / "net.onnx", (torch.tensor(noise(steps=WINDOW)),), dynamo=False)
    model = Model.from_onnx(tmp_path / "net.onnx", inputs=NAMES)
    assert_runs_on_windows(model, lambda x: torch_output(net, x))


@pytest.mark.parametrize("name", ANY_LENGTH)
def test_whole_series_of_any_length(name):
    net, series = ANY_LENGTH[name](), [noise(1, steps)[0] for steps in (5, 30, 1, 5, 450)]
    model = Model.from_torch(net, inputs=NAMES, window=0)
    expected = [torch_output(net, rows[None]).ravel() for rows in series]
    assert_close(outputs(frame(series), model, last=True), expected)


def test_a_bidirectional_layer_gives_every_step_of_a_whole_series():
    rnn, head, series = architectures.both_ways(), nn.Linear(12, 2), [noise()[0], noise()[1, :4]]
    with pytest.raises(InputError, match="Say what that is with predicts"):
        Model.from_torch(rnn, head)
    with pytest.warns(InputWarning, match="read each series whole"):
        model = Model.from_torch(rnn, head, inputs=NAMES, predicts="other")
    expected = [torch_output(head, torch_output(rnn, rows)) for rows in series]
    assert_close(outputs(frame(series), model), np.vstack(expected))


@pytest.mark.parametrize("name", sorted(ON_WINDOWS.keys() - {"as many outputs as steps"}))
def test_some_need_their_window(name):
    with pytest.raises(InputError, match="as window"):
        Model.from_torch(ON_WINDOWS[name]())


@pytest.mark.parametrize("name", ["attention", "multi-head", "standardised", "encoder-decoder"])
def test_bits_do_not_depend_on_neighbours_or_the_mode(name):
    model, df = Model.from_torch(ALL[name](), inputs=NAMES, window=WINDOW), frame(noise(40))
    with tsbatch.Engine(pickle.loads(pickle.dumps(model)), mode="static", slots=3) as engine:
        alone = outputs(df[:11], None, engine=engine, last=True)
        assert engine.stats.steps >= WINDOW
        with pytest.raises(InputError, match="runs in stages"):
            engine.run(noise())
    np.testing.assert_array_equal(outputs(df, model)[10:11], alone)


def test_stages_run_on_the_torch_backend():
    net = ALL["encoder-decoder"]()
    with tsbatch.Engine(
        Model.from_torch(net, window=WINDOW), backend="torch", device="cpu"
    ) as engine:
        given = outputs(frame(noise()), None, engine=engine, last=True)
    assert_close(given, torch_output(net, noise()[:, -WINDOW:])[..., 0])


def test_an_encoder_decoder_forecasts_backtests_scores_and_streams():
    net, x = ALL["encoder-decoder"](), noise(2, 60)
    named = {"inputs": NAMES, "outputs": "a", "scaler": (1.0, 2.0)}
    model, df = Model.from_torch(net, window=WINDOW, predicts="horizon", **named), frame(x)

    def expected(end):
        return 2 * torch_output(net, (x[:, end - WINDOW : end] - 1) / 2)[..., 0] + 1

    forecast = tsbatch.forecast(df, 4, model=model)
    assert_close(forecast["forecast"], expected(60).ravel())
    assert forecast.notna().all(axis=None)
    assert_close(tsbatch.backtest(df, 4, 1, model=model)["forecast"], expected(56).ravel())
    assert_close(tsbatch.score(df, model=model)["expected"][59::60], expected(59)[:, 0])
    with tsbatch.Streams(model=model) as streams:
        streams.score(df[df.ds < 5])
        streams.score(df[df.ds >= 5])
        pd.testing.assert_frame_equal(streams.forecast(4), forecast, check_exact=True)
    with pytest.warns(InputWarning, match="needs a full window"):
        assert tsbatch.forecast(df[df.ds < 7], 4, model=model)["forecast"].isna().all()
    with pytest.warns(InputWarning, match="needs a full window"):
        assert tsbatch.score(df[df.ds < 7], model=model)["expected"].isna().all()


def test_an_autoencoder_gives_its_reconstruction_and_error():
    net, x = architectures.an_autoencoder(), noise()
    model = Model.from_torch(net, inputs=NAMES, window=WINDOW, predicts="window", scaler=(1, 2))
    scaled = (x[:, -WINDOW:] - 1) / 2
    rebuilt, result = torch_output(net, scaled), tsbatch.run(frame(x), model, last=True)
    assert_close(result[NAMES], 2 * rebuilt[:, -1] + 1)
    assert_close(result["reconstruction_error"], np.abs(rebuilt - scaled).mean((1, 2)))
    scores = tsbatch.score(frame(x), model=model, target_col="b")
    assert_close(scores["expected"][10::11], 2 * rebuilt[:, -1, 1] + 1)
    for ahead in tsbatch.forecast, tsbatch.backtest:
        with pytest.raises(InputError, match="reconstructs its window"):
            ahead(frame(x), 2, model=model)


def test_an_autoencoder_flags_what_it_cannot_reconstruct():
    net, values = architectures.an_autoencoder(1), 0.1 * noise(1, 300, 1)
    values[0, 250] = 5
    with pytest.raises(InputError, match="'window' if it reconstructs"):
        Model.from_torch(net, window=WINDOW)
    model, df = Model.from_torch(net, window=WINDOW, predicts="window"), frame(values, ["y"])
    scores = tsbatch.score(df, model=model)
    assert scores.ds[scores.anomaly].tolist() == [250]
    with tsbatch.Streams(model=model) as streams:
        pieces = pd.concat([streams.score(df[:100]), streams.score(df[100:])], ignore_index=True)
    np.testing.assert_array_equal(pieces.anomaly_score, scores.anomaly_score)


@pytest.mark.parametrize("source", ["torch", "onnx"])
def test_embeddings_read_columns_of_codes(source, tmp_path):
    net, x, names = architectures.Embedding(), noise(), ["y", "day", "store"]
    x[..., 1], x[..., 2] = np.arange(11) % 7, [[4], [0], [2]]
    usage = {"inputs": names, "outputs": "y", "window": WINDOW, "scaler": (1, 2)}
    if source == "onnx":
        example = torch.tensor(x[:, :WINDOW, :2]), torch.tensor([4, 0, 2])
        export(net, tmp_path / "net.onnx", example, dynamo=False)
        model = Model.from_onnx(tmp_path / "net.onnx", **usage)
    else:
        model = Model.from_torch(net, **usage)

    def original(windows):
        rows = torch.tensor((windows - [1, 0, 0]) / [2, 1, 1]).float()
        return 2 * net(rows[..., :2], rows[:, -1, 2].long()).detach().numpy() + 1

    assert_runs_on_windows(model, original, x, names)
    for odd in 5, 0.5, -1:
        with pytest.raises(InputError, match=r"'store' is the code of a category.*0 to 4"):
            tsbatch.score(frame(x, names).assign(store=odd), model=model)


@pytest.mark.parametrize("nonlinearity", ["tanh", "relu"])
def test_a_plain_rnn_is_a_chain(nonlinearity, tmp_path):
    rnn = nn.RNN(3, 40, 2, nonlinearity, batch_first=True)
    export(rnn, tmp_path / "net.onnx")
    for model in Model.from_torch(rnn), Model.from_onnx(tmp_path / "net.onnx"):
        with tsbatch.Engine(model) as engine:
            assert_close(engine.run(noise()), torch_output(rnn, noise()))


def test_an_unused_attribute_is_no_obstacle():
    spare = {"look": nn.MultiheadAttention(6, 2), "other": gru(bidirectional=True)}
    net = Net(lambda n, x: n.rnn(x)[0], rnn=lstm(), table=nn.Embedding(3, 2), **spare)
    with tsbatch.Engine(Model.from_torch(net)) as engine:
        assert_close(engine.run(noise()), torch_output(net, noise()))


@pytest.mark.parametrize("name", ["chain", "convolution", "standardised"])
def test_onnx_with_inputs_before_steps(name, tmp_path):
    inner = Net(lambda n, x: n.rnn(x)[0][:, -1], rnn=lstm()) if name == "chain" else ALL[name]()
    turned = Net(lambda n, x: n.inner(x.transpose(1, 2)), inner=inner)
    example = (torch.tensor(noise(steps=WINDOW)).mT,)
    export(turned, tmp_path / "net.onnx", example, dynamo=False)
    model = Model.from_onnx(tmp_path / "net.onnx", inputs=NAMES, window=WINDOW)
    assert_close(
        outputs(frame(noise()), model, last=True), torch_output(inner, noise()[:, -WINDOW:])
    )


def test_onnx_with_the_batch_first_layout():
    rnn, make = nn.RNN(3, 4, bias=False, batch_first=True), onnx.helper
    weights = [
        onnx.numpy_helper.from_array(own.detach().numpy()[None], name)
        for name, own in zip("WR", rnn.parameters(), strict=True)
    ]
    node = make.make_node("RNN", ["X", "W", "R"], ["Y"], hidden_size=4, layout=1)
    shapes = {"X": ["batch", "steps", 3], "Y": ["batch", "steps", 1, 4]}
    x, y = ([make.make_tensor_value_info(name, 1, shape)] for name, shape in shapes.items())
    graph = make.make_graph([node], "net", x, y, weights)
    source = make.make_model(graph, opset_imports=[make.make_opsetid("", 14)], ir_version=8)
    with tsbatch.Engine(Model.from_onnx(source)) as engine:
        assert_close(engine.run(noise()), torch_output(rnn, noise()))


@pytest.mark.parametrize(
    "net",
    [
        lambda: ALL["mean"](),
        lambda: Net(lambda n, x: n.fc(n.rnn(x)[0]), rnn=gru(), fc=nn.Linear(6, 2)),
    ],
)
def test_a_scaler_for_each_series(net):
    net, df = net(), frame(noise(3, 40))
    scalers = {f"s{n}": ([n, 2, -n], [1 + n, 2, 3]) for n in range(3)}
    usage = {"inputs": NAMES, "outputs": ["c", "a"], "window": WINDOW}
    model, future = Model.from_torch(net, scaler=scalers, **usage), pd.DataFrame({"b": [1.0, 2, 3]})
    calls = [
        lambda df, model: tsbatch.forecast(df, 3, future=future, model=model),
        lambda df, model: tsbatch.backtest(df, 3, 2, model=model),
        lambda df, model: tsbatch.score(df, model=model),
        lambda df, model: tsbatch.run(df, model, last=True),
    ]
    for call in calls:
        each = [
            call(df[df.unique_id == name], Model.from_torch(net, scaler=scaler, **usage))
            for name, scaler in scalers.items()
        ]
        expected = pd.concat(each, ignore_index=True)
        pd.testing.assert_frame_equal(call(df, model), expected, rtol=1e-4, atol=1e-4)
    with tsbatch.Streams(model=model) as streams:
        streams.score(df)
        pd.testing.assert_frame_equal(streams.forecast(3, future=future), calls[0](df, model))
    with pytest.raises(InputError, match="none for 'new'"):
        tsbatch.score(df.replace("s1", "new"), model=model)


def test_onnx_with_one_input_before_steps(tmp_path):
    net = Net(
        lambda n, x: n.rnn(n.conv(x).transpose(1, 2))[0][:, -1], conv=nn.Conv1d(1, 3, 2), rnn=gru()
    )
    export(net, tmp_path / "net.onnx", (torch.zeros(1, 1, WINDOW),), dynamo=False)
    model = Model.from_onnx(tmp_path / "net.onnx")
    assert_runs_on_windows(model, lambda x: torch_output(net, x.mT), noise(inputs=1), ["y"])


def test_inputs_before_as_many_steps():
    conv, names = nn.Conv1d(WINDOW, 3, 2), [*"abcdefgh"]
    net = Net(lambda n, x: n.rnn(n.conv(x).mT)[0][:, -1], conv=conv, rnn=gru())
    with pytest.warns(InputWarning, match=r"taken as \(batch, inputs, steps\)"):
        model = Model.from_torch(net, inputs=names, window=WINDOW)
    assert_runs_on_windows(model, lambda x: torch_output(net, x.mT), noise(inputs=WINDOW), names)


def test_a_network_that_takes_a_logarithm():
    net = Net(lambda n, x: n.rnn(x.log())[0][:, -1], rnn=gru())
    model = Model.from_torch(net, inputs=NAMES, window=WINDOW)
    assert_runs_on_windows(model, lambda x: torch_output(net, x), np.abs(noise()))


@pytest.mark.parametrize(
    ("batch_first", "forward"),
    [
        (False, lambda n, x, hour: n.rnn(x + n.table(hour))[1][-1]),
        (True, lambda n, x, hour: n.rnn(x)[1][-1] + n.table(hour).view(len(x), -1, 2).mean(1)),
    ],
)
def test_codes_for_each_step_though_one_would_broadcast(batch_first, forward):
    rnn, x = gru(2, 2, batch_first=batch_first), noise()
    net = architectures.WithCodes(forward, rnn=rnn, table=nn.Embedding(7, 2))
    x[..., 2] = np.arange(11) % 7

    def original(windows):
        rows = torch.tensor(windows if batch_first else windows.swapaxes(0, 1))
        return net(rows[..., :2], rows[..., 2].long()).detach().numpy()

    assert_runs_on_windows(Model.from_torch(net, inputs=NAMES, window=WINDOW), original, x)


def test_a_column_named_after_an_argument_must_be_in_its_place():
    with pytest.raises(InputError, match=r"'store' as column 2.*from column 3"):
        Model.from_torch(architectures.Embedding(), inputs=["y", "store", "day"], window=WINDOW)


def test_a_flat_reconstruction_of_several_columns_is_refused():
    net = Net(lambda n, x: n.inner(x).mT.flatten(1), inner=architectures.an_autoencoder())
    with pytest.raises(InputError, match=r"\(8 steps, columns\).*shape \(24,\)"):
        Model.from_torch(net, window=WINDOW, predicts="window")


def test_the_scalers_of_series_name_the_inputs():
    net, df = ALL["mean"](), frame(noise())
    scalers = {name: (own.mean(), own.std()) for name, own in df.groupby("unique_id")[[*"cab"]]}
    scaled = df.groupby("unique_id")[[*"cab"]].transform(lambda x: (x - x.mean()) / x.std())
    expected = torch_output(net, scaled.to_numpy("f4").reshape(3, 11, 3)[:, -WINDOW:])
    model = Model.from_torch(net, scaler=scalers, window=WINDOW)
    assert_close(outputs(df, model, last=True), expected)
    with pytest.raises(InputError, match="these keys are columns"):
        Model.from_torch(net, inputs=NAMES, scaler=dict.fromkeys(NAMES, (0, 1)), window=WINDOW)


def clipped_cell(net, x):
    h = c = x.new_zeros(len(x), 6)
    for row in (x * 0.02).unbind(1):
        h, c = net.cell(row, (h, c))
        c = c.clamp(min=-0.6)
    return h


def after(function):
    return lambda n, x: n.rnn(function(n, x) * 0.02)[0][:, -1]


LIMITS = {
    "clamp": after(lambda n, x: x.clamp(-10, 15)),
    "from above": after(lambda n, x: x.clip(max=15)),
    "relu6": after(lambda n, x: F.relu6(x) + F.hardtanh(x, -8, 9)),
    "prelu": after(lambda n, x: F.prelu(x.transpose(1, 2), n.cell.bias_ih[:3]).transpose(1, 2)),
    "earlier steps": after(lambda n, x: torch.cat([x[:, :-1].clamp(min=-10), x[:, -1:]], 1)),
    "state": clipped_cell,
}


@pytest.mark.parametrize("name", LIMITS)
def test_limits_that_random_input_would_not_reach(name, tmp_path):
    net = Net(LIMITS[name], rnn=gru(), cell=nn.LSTMCell(3, 6))
    models = [Model.from_torch(net, window=WINDOW)]
    if name != "state":  # its export spells out the cell
        export(net, tmp_path / "net.onnx", (torch.zeros(1, WINDOW, 3),), dynamo=False)
        models.append(Model.from_onnx(tmp_path / "net.onnx"))
    for model in models:
        assert_runs_on_windows(model, lambda x: torch_output(net, x), 100 * noise())


def test_softplus_turns_straight_at_its_threshold():
    net = Net(lambda n, x: n.rnn(F.softplus(x, threshold=5) - 5)[0][:, -1], rnn=gru())
    model = Model.from_torch(net, window=WINDOW)
    assert_runs_on_windows(model, lambda x: torch_output(net, x), noise() + 5)


def test_onnx_with_one_input_and_free_steps_is_not_taken_for_one_step(tmp_path):
    net, x = Net(lambda n, x: n.rnn(x.flip(1))[0][:, -1], rnn=gru(1)), noise(inputs=1)
    export(net, tmp_path / "net.onnx", (torch.tensor(x),))
    model = Model.from_onnx(tmp_path / "net.onnx", inputs="y", window=WINDOW)
    assert_runs_on_windows(model, lambda x: torch_output(net, x), x, ["y"])


@pytest.mark.parametrize(
    ("steps", "net"),
    [
        (1, architectures.an_autoencoder),
        (3, lambda: Net(lambda n, x: n.fc(n.rnn(x)[0].mT).mT, rnn=gru(3, 3), fc=nn.Linear(3, 3))),
    ],
)
def test_an_autoencoder_of_one_step_or_of_as_many_as_columns(steps, net):
    net = net()
    model = Model.from_torch(net, inputs=NAMES, window=steps, predicts="window")
    expected = torch_output(net, noise()[:, -steps:])[:, -1]
    assert_close(outputs(frame(noise()), model, last=True)[:, :3], expected)


def test_outputs_that_are_as_many_as_the_steps_by_chance():
    gains = Net(lambda n, x: x[:, -1] * n.rnn(x)[1][-1], rnn=gru(3, 1))
    apart = Net(lambda n, x: torch.cat([n.rnn(x + at)[1][-1] for at in range(3)], 1), rnn=gru(3, 1))
    for net, names in (gains, None), (apart, [*"pqr"]):
        model = Model.from_torch(net, outputs=names, window=3)
        assert_close(outputs(frame(noise()), model, last=True), torch_output(net, noise()[:, -3:]))
    with pytest.warns(InputWarning, match="only its last entry.*all 3"):
        Model.from_torch(apart, window=3, predicts="other")
