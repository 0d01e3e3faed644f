import json

import pandas as pd
import pytest
import torch
from torch import nn

from tests.model.importers.support import Net, assert_close, lstm, noise, torch_output
from tests.model.importers.with_keras import keras_output, layers, sequential

X = noise(series=2, steps=4)


@pytest.fixture(autouse=True)
def _table(cli):
    table = pd.DataFrame(X.reshape(-1, 3) * 2.0 + 10, columns=["a", "b", "c"])
    table.assign(unique_id=[*"uuuuvvvv"], ds=[1, 2, 3, 4] * 2).to_csv("in.csv", index=False)


def test_a_checkpoint_is_imported_and_run(cli, tmp_path):
    net = Net(
        lambda n, x: n.fc2(n.fc1(n.lstm(x)[0]).tanh()),
        lstm=lstm(),
        fc1=nn.Linear(6, 4),
        fc2=nn.Linear(4, 1),
    )
    torch.save({"state_dict": net.state_dict()}, "net.ckpt")
    (tmp_path / "scaler.json").write_text(json.dumps({"mean": [10] * 3, "std": [2] * 3}))
    line = "import net.ckpt -o m --inputs a,b,c --outputs life --scaler scaler.json --window 3"

    outcome = cli(line)
    assert (outcome.status, (tmp_path / "m").exists()) == (2, False)
    assert "--layers lstm,fc1,relu,fc2" in outcome.err

    outcome = cli(f"{line} --layers lstm,fc1,tanh,fc2 --output-scaler [50,20]")
    assert outcome.status == 0
    assert "not checked" in outcome.err
    assert cli("run in.csv --model m --last -o out.csv").status == 0
    assert_close(pd.read_csv("out.csv")[["life"]], torch_output(net, X[:, 1:])[:, -1] * 20 + 50)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", ["net.keras", "net.onnx"])
def test_keras_and_onnx_files_are_imported_and_run(cli, name):
    source = sequential([layers.GRU(4, return_sequences=True), layers.Dense(1)], steps=4)
    expected = keras_output(source, X)
    source.save(name) if name == "net.keras" else source.export(name, "onnx", verbose=False)
    outcome = cli(f"import {name} -o m --scaler [10,2]")
    assert outcome.status == 0
    assert "Checked against the original" in outcome.err
    assert "windows of as many" in outcome.err
    assert_close(cli("run in.csv --model m").table["output"], expected.ravel())


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("import absent.pt -o m", "no file"),
        ("import in.csv -o m", "PyTorch weights"),
        ("import net.pt -o net.pt", "part of the input"),
        ("import net.pt -o m --scaler net.pt", "never loaded"),
        ("import net.pt -o m --predicts later", "'next', 'horizon', 'window' or 'other'"),
        ("import net.onnx -o m --layers a", "for a state_dict"),
    ],
)
def test_bad_input_exits_with_2(cli, line, reason):
    torch.save(lstm().state_dict(), "net.pt")
    outcome = cli(line)
    assert outcome.status == 2
    assert reason in outcome.err
