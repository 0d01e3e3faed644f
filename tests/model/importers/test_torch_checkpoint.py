import argparse
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional as F

from tests.model.importers.support import Net, assert_gives, gru, lstm, noise, torch_output
from tsbatch import InputError, Model
from tsbatch.errors import Notices
from tsbatch.model.importers.entry import import_file
from tsbatch.model.importers.usage import Usage

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


@pytest.fixture
def imported(tmp_path):
    def save_and_import(saved, layers="", name="net.pt", warn=None):
        path = tmp_path / name
        (safetensors.torch.save_file if "safetensors" in name else torch.save)(saved, path)
        notices = Notices(warn) if warn else Notices()
        return Model(*import_file(path, layers.split(), Usage.of(*[None] * 6), notices))

    return save_and_import


def plain(rnn=None, width=6):
    return Net(lambda n, x: n.fc(n.rnn(x)[0]), fc=nn.Linear(width, 3), rnn=rnn or lstm(layers=2))


def training_checkpoint(net):
    optimizer = torch.optim.Adam(net.parameters())
    net(torch.tensor(noise())).sum().backward()
    optimizer.step()
    return {
        "epoch": 3,
        "loss": torch.ones(()),
        "best_loss": np.mean([0.1, 0.2]),
        "history": np.arange(3.0),
        "args": argparse.Namespace(out=Path("runs")),
        "net": net.state_dict(),
        "adam": optimizer.state_dict(),
    }


def lightning_checkpoint(net):
    weights = {f"model.{key}": value for key, value in net.state_dict().items()}
    callbacks = {"ModelCheckpoint{'monitor': None}": {"best_model_score": torch.ones(())}}
    return {
        "state_dict": weights,
        "callbacks": callbacks,
        "hyper_parameters": {"weight_decay": 0.1},
    }


def separate_parts(net):
    return {"head": net.fc.state_dict(), "body": net.rnn.state_dict()}


@pytest.mark.parametrize(
    "wrap", [nn.Module.state_dict, training_checkpoint, lightning_checkpoint, separate_parts]
)
def test_weights_are_found_in_their_wrapping(wrap, imported):
    net = plain()
    assert_gives(imported(wrap(net)), noise(), torch_output(net, noise()))


@pytest.mark.parametrize("name", ["net.pth", "net.safetensors"])
def test_the_cell_is_told_from_the_shapes(name, imported):
    nets = gru(layers=11), plain(gru(bias=False)), plain(lstm(layers=2, proj_size=2), 2)
    for net in nets:
        assert_gives(imported(net.state_dict(), name=name), noise(), torch_output(net, noise()))


def test_activations_are_asked_for(imported):
    net = Net(
        lambda n, x: n.out(F.leaky_relu(n.hidden(n.rnn(x)[0]), 0.2)).softmax(-1),
        rnn=lstm(),
        hidden=nn.Linear(6, 6),
        out=nn.Linear(6, 2),
    )
    with pytest.raises(InputError, match=r"--layers rnn,hidden,relu,out\."):
        imported(net.state_dict())
    model = imported(net.state_dict(), "rnn hidden leaky_relu:0.2 out softmax")
    assert_gives(model, noise(), torch_output(net, noise()))
    with pytest.raises(InputError, match="'mish', which is neither"):
        imported(net.state_dict(), "rnn hidden mish out")
    with pytest.raises(InputError, match="do not fit"):
        imported(net.state_dict(), "rnn out hidden")


def test_two_networks_in_one_checkpoint_are_not_chained(imported):
    net, average = plain(), plain()
    saved = {"model": net.state_dict(), "ema": average.state_dict()}
    with pytest.raises(InputError, match=r"model\.fc, model\.rnn, ema\.fc, ema\.rnn"):
        imported(saved)
    assert_gives(imported(saved, "ema.rnn ema.fc"), noise(), torch_output(average, noise()))


@pytest.mark.parametrize(
    ("saved", "reason"),
    [
        (lstm(bidirectional=True).state_dict(), "bidirectional"),
        (Net(None, rnn=lstm(), a=nn.MultiheadAttention(6, 2)).state_dict(), "attention layer 'a'"),
        (Net(None, rnn=lstm(), norm=nn.LayerNorm(6)).state_dict(), "'norm'"),
        (plain().state_dict() | {"h0": torch.ones(2, 1, 6)}, "h0"),
        (nn.RNN(3, 4).state_dict(), "plain RNN"),
        (nn.Linear(3, 4).state_dict(), "no weights of an nn.LSTM"),
        (lstm(), r"pickled torch\.nn\.modules\.rnn\.LSTM"),
        (plain(lstm(3, 3), 3).state_dict(), "do not show their order"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_refused(saved, reason, imported):
    with pytest.raises(InputError, match=reason):
        imported(saved)


def test_a_checkpoint_that_holds_itself_is_refused(imported):
    saved = {}
    saved["a"] = saved["b"] = saved
    with pytest.raises(InputError, match="at most 100 levels"):
        imported(saved)


def test_nothing_is_unpickled(imported, tmp_path):
    class Touching:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with pytest.raises(InputError, match="could run code"):
        imported({"weights": lstm().state_dict(), "extra": Touching()})
    assert not (tmp_path / "touched").exists()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_is_refused_without_advice_to_load_it_unsafely(tmp_path):
    torch.jit.trace(nn.Linear(1, 1), torch.ones(1)).save(tmp_path / "net.pt")
    with pytest.raises(InputError, match="TorchScript file: save the module's state_dict"):
        import_file(tmp_path / "net.pt", [], Usage.of(*[None] * 6), Notices())


def test_a_torch_whose_weights_only_can_be_bypassed_reads_no_pickle(imported, monkeypatch):
    weights = gru().state_dict()
    monkeypatch.setattr(torch, "__version__", "2.9.1+cu128")
    with pytest.raises(InputError, match=r"torch>=2\.10"):
        imported(weights)
    assert imported(weights, name="net.safetensors")._network.outputs == 6


def like_darts(head):
    names = ["criterion", "train_criterion", "val_criterion", "train_metrics", "val_metrics"]
    return Net(None, **{name: nn.Identity() for name in names}, rnn=lstm(), **head)


@pytest.mark.parametrize(
    ("library", "net", "layers"),
    [
        ("darts", like_darts({"fc": nn.Sequential(nn.Linear(6, 3))}), "rnn fc.0"),
        ("darts", like_darts({"V": nn.Linear(6, 3)}), "rnn V"),
        (
            "neuralforecast",
            Net(None, hist_encoder=lstm(), proj=nn.Linear(6, 3)),
            "hist_encoder proj",
        ),
    ],
)
def test_a_librarys_weights_are_taken_only_as_listed_layers(imported, library, net, layers):
    with pytest.raises(InputError, match=f"weights of a {library} model.*--layers"):
        imported(net.state_dict())
    rnn, head = map(net.get_submodule, layers.split())
    expected = torch_output(head, torch_output(rnn, noise()))
    assert_gives(imported(net.state_dict(), layers), noise(), expected)


def test_a_users_own_network_may_have_the_layers_of_darts(imported):
    net = Net(lambda n, x: n.fc(n.rnn(x)[0]), rnn=lstm(), fc=nn.Sequential(nn.Linear(6, 3)))
    for name, is_in_doubt in ("net.pt", False), ("net.safetensors", True):
        warnings = []
        model = imported(net.state_dict(), name=name, warn=warnings.append)
        assert_gives(model, noise(), torch_output(net, noise()))
        assert any("may be the weights of a darts model" in w for w in warnings) == is_in_doubt
