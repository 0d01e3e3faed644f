from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from tests.model.importers.support import (
    EXPORT_WARNINGS,
    Net,
    assert_gives,
    export,
    gru,
    lstm,
    noise,
)
from tests.model.importers.with_keras import STACKS, layers, sequential
from tsbatch import InputError, InputWarning, Model

pytestmark = EXPORT_WARNINGS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


def runtime_output(path, *inputs):
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path)
    names = (feed.name for feed in session.get_inputs())
    return session.run(None, dict(zip(names, inputs, strict=True)))[0]


def mlp(*activations):
    return nn.Sequential(*(part for a in activations for part in (nn.Linear(6, 6), a)))


def mixed():
    return Net(
        lambda n, x: n.head(n.b(n.a(n.first(x))[0])[0][:, -1]),
        first=nn.Linear(3, 4),
        a=lstm(4, 5, 2),
        b=gru(5, 6),
        head=mlp(nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Softplus(), nn.ELU(), nn.Softmax(1)),
    )


NETS = {
    "bare": lambda: lstm(layers=2),
    "no bias": lambda: gru(layers=2, bias=False),
    "mixed": mixed,
    "every step": lambda: Net(
        lambda n, x: n.head(n.rnn(x)[0]),
        rnn=lstm(),
        head=mlp(nn.ReLU(), nn.LeakyReLU(), nn.Tanh(), nn.Sigmoid(), nn.LogSoftmax(-1)),
    ),
    "final state": lambda: Net(
        lambda n, x: n.head(n.rnn(x)[1][-1]), rnn=gru(layers=2), head=mlp(nn.BatchNorm1d(6))
    ),
}


@pytest.mark.parametrize("net", NETS.values(), ids=NETS)
def test_pytorch_exports(net, path):
    export(net(), path)
    x = noise(4, 30)
    assert_gives(Model.from_onnx(path), x, runtime_output(path, x))


@pytest.mark.parametrize(
    "options", [{"dynamo": True}, {"dynamo": False, "opset_version": 11}], ids=str
)
def test_pytorch_exports_of_a_fixed_size(options, path):
    export(mixed(), path, **options)
    with pytest.warns(InputWarning, match="set window to 11"):
        model = Model.from_onnx(path)
    assert_gives(model, noise(), runtime_output(path, noise()))


def test_time_first_with_states_as_inputs(path):
    x, zeros = noise(), np.zeros((2, 3, 6), np.float32)
    example = torch.tensor(x.swapaxes(0, 1)), (torch.tensor(zeros), torch.tensor(zeros))
    export(lstm(layers=2, batch_first=False), path, example)
    expected = runtime_output(path, x.swapaxes(0, 1), zeros, zeros).swapaxes(0, 1)
    assert_gives(Model.from_onnx(onnx.load(path)), x, expected)


@pytest.mark.parametrize(
    ("stack", "steps"), [*((name, 3) for name in STACKS), ("relu cells", 1), ("reset before", 1)]
)
def test_keras_exports_are_unrolled(stack, steps, path):
    source, x = sequential(STACKS[stack](), steps), noise(steps=steps)
    source(x)
    source.export(path, format="onnx", verbose=False)
    model = Model.from_onnx(path)
    assert model._spec.window == steps
    assert_gives(model, x, runtime_output(path, x))


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_keras_exports_from_tensorflow_are_loops(name):
    path = Path(__file__).with_name("exports") / f"tensorflow_{name}.onnx"
    assert_gives(Model.from_onnx(path), noise(), runtime_output(path, noise()))


def with_attributes(path, **attributes):
    model = onnx.load(path)
    [cell] = (node for node in model.graph.node if node.op_type in ("LSTM", "GRU"))
    kept = [item for item in cell.attribute if item.name not in attributes]
    del cell.attribute[:]
    cell.attribute.extend(kept + [onnx.helper.make_attribute(*item) for item in attributes.items()])
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("rnn", "attributes"),
    [
        (gru, {"linear_before_reset": 0}),
        (gru, {"activations": ["Sigmoid", "Relu"]}),
        (lstm, {"activations": ["Sigmoid", "Relu", "Relu"]}),
    ],
)
def test_the_operators_variants(rnn, attributes, path):
    export(rnn(), path)
    with_attributes(path, **attributes)
    assert_gives(Model.from_onnx(path), noise(), runtime_output(path, noise()))


@pytest.mark.parametrize("attributes", [{"clip": 3.0}, {"input_forget": 1}], ids=str)
def test_other_variants_are_refused(attributes, path):
    export(lstm(), path)
    with_attributes(path, **attributes)
    with pytest.raises(InputError, match=r"clip|input_forget"):
        Model.from_onnx(path)


@pytest.mark.parametrize(
    ("net", "reason"),
    [
        (
            Net(lambda n, x: n.rnn(x[:, -50:])[0][:, -1], rnn=lstm()),
            "changes with the number of steps",
        ),
        (Net(lambda n, x: n.rnn(x)[0].cumsum(1), rnn=lstm()), "CumSum"),
        (nn.Linear(3, 4), "at least one LSTM or GRU"),
    ],
)
def test_unsupported_graphs_are_refused_by_name(net, reason, path):
    export(net, path)
    with pytest.raises(InputError, match=reason):
        Model.from_onnx(path)


def test_a_crop_is_refused_whoever_wrote_the_file(path):
    export(Net(lambda n, x: n.rnn(x[:, -50:])[0][:, -1], rnn=lstm()), path)
    source = onnx.load(path)
    source.producer_name = "tf2onnx"
    with pytest.raises(InputError, match="changes with the number of steps"):
        Model.from_onnx(source)


def test_an_unrolled_bidirectional_layer_is_refused(path):
    source = sequential([layers.Bidirectional(layers.GRU(2)), layers.Dense(1)], steps=2)
    source(noise(steps=2))
    source.export(path, format="onnx", verbose=False)
    with pytest.raises(InputError, match="bidirectional"):
        Model.from_onnx(path)


def test_a_second_input_is_not_taken_for_a_state(path):
    class Two(Net):
        def forward(self, x, offset):
            return self.rnn(x)[0] + offset

    export(Two(None, rnn=lstm()), path, (torch.tensor(noise()), torch.zeros(1, 1, 6)))
    with pytest.raises(InputError, match="Cannot import"):
        Model.from_onnx(path)


@pytest.mark.parametrize("content", [b"", b"not a graph"])
def test_a_file_that_is_not_onnx(content, path):
    path.write_bytes(content)
    with pytest.raises(InputError, match="ONNX"):
        Model.from_onnx(path)
