import json
import sys

import pandas as pd
import pytest
import torch
from torch import nn

from tests.model.importers.support import Net, assert_close, lstm, noise, torch_output
from tests.model.importers.with_keras import keras_output, layers, sequential
from tsbatch.cli.app import main

X = noise(series=2, steps=4)


@pytest.fixture
def tsbatch(tmp_path, monkeypatch, capsys):
    """Run a command beside in.csv, and give its status and its standard error."""
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X.reshape(-1, 3) * 2.0 + 10, columns=["a", "b", "c"])
    table.assign(unique_id=[*"uuuuvvvv"], ds=[1, 2, 3, 4] * 2).to_csv("in.csv", index=False)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["tsbatch", *line.split()])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, capsys.readouterr().err

    return command


def test_a_checkpoint_is_imported_and_run(tsbatch, tmp_path):
    net = Net(
        lambda n, x: n.fc2(n.fc1(n.lstm(x)[0]).tanh()),
        lstm=lstm(),
        fc1=nn.Linear(6, 4),
        fc2=nn.Linear(4, 1),
    )
    torch.save({"state_dict": net.state_dict()}, "net.ckpt")
    (tmp_path / "scaler.json").write_text(json.dumps({"mean": [10] * 3, "std": [2] * 3}))
    line = "import net.ckpt -o m --inputs a,b,c --outputs life --scaler scaler.json --window 3"

    status, errors = tsbatch(line)
    assert (status, (tmp_path / "m").exists()) == (2, False)
    assert "--layers lstm,fc1,relu,fc2" in errors

    status, errors = tsbatch(f"{line} --layers lstm,fc1,tanh,fc2 --output-scaler [50,20]")
    assert status == 0
    assert "not checked" in errors
    assert tsbatch("run in.csv --model m --last -o out.csv")[0] == 0
    assert_close(pd.read_csv("out.csv")[["life"]], torch_output(net, X[:, 1:])[:, -1] * 20 + 50)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", ["net.keras", "net.onnx"])
def test_keras_and_onnx_files_are_imported_and_run(tsbatch, name):
    source = sequential([layers.GRU(4, return_sequences=True), layers.Dense(1)], steps=4)
    expected = keras_output(source, X)
    source.save(name) if name == "net.keras" else source.export(name, "onnx", verbose=False)
    status, errors = tsbatch(f"import {name} -o m --scaler [10,2]")
    assert status == 0
    assert "Checked against the original" in errors
    assert tsbatch("run in.csv --model m -o out.csv")[0] == 0
    assert_close(pd.read_csv("out.csv")["output"], expected.ravel())


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("import absent.pt -o m", "no file"),
        ("import in.csv -o m", "PyTorch weights"),
        ("import net.pt -o net.pt", "part of the input"),
        ("import net.pt -o m --scaler net.pt", "never loaded"),
        ("import net.pt -o m --predicts later", "'next', 'horizon' or 'other'"),
        ("import net.onnx -o m --layers a", "for a state_dict"),
    ],
)
def test_bad_input_exits_with_2(tsbatch, line, reason):
    torch.save(lstm().state_dict(), "net.pt")
    status, errors = tsbatch(line)
    assert status == 2
    assert reason in errors
