import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tests.model.importers.support import Net, assert_gives, gru, lstm, noise, torch_output
from tsbatch import InputError, Model

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


@pytest.mark.parametrize(
    "options",
    [{}, {"bias": False}, {"proj_size": 4}, {"proj_size": 4, "bias": False}, {"dropout": 0.5}],
    ids=str,
)
@pytest.mark.parametrize("batch_first", [True, False])
def test_a_bare_lstm(options, batch_first):
    rnn, x = lstm(layers=2, batch_first=batch_first, **options), noise()
    model = Model.from_torch(rnn)
    assert_gives(model, x, np.stack([torch_output(rnn, series) for series in x]))


@pytest.mark.parametrize("bias", [True, False])
def test_a_gru_with_a_head(bias):
    rnn, head, x = gru(layers=3, bias=bias), nn.Linear(6, 2, bias=bias), noise()
    assert_gives(Model.from_torch(rnn, head), x, torch_output(head, torch_output(rnn, x)))


@pytest.mark.parametrize(
    "activation",
    [
        nn.ReLU(),
        nn.ReLU(inplace=True),
        nn.Tanh(),
        nn.Sigmoid(),
        nn.LeakyReLU(0.3),
        nn.PReLU(),
        nn.ELU(0.7),
        nn.GELU(),
        nn.GELU("tanh"),
        nn.SiLU(),
        nn.Softplus(beta=2),
        nn.Softmax(-1),
        nn.LogSoftmax(-1),
    ],
    ids=repr,
)
def test_an_mlp_head(activation):
    rnn, x = lstm(), noise()
    head = nn.Sequential(nn.Linear(6, 5), activation, nn.Dropout(), nn.Linear(5, 4), activation)
    nn.init.normal_(head[0].weight, std=4)
    assert_gives(Model.from_torch(rnn, head), x, torch_output(head, torch_output(rnn, x)))


def zero_states(net, x):
    h = torch.zeros(2, x.size(0), 6).requires_grad_()
    return net.fc(net.rnn(x, (h.detach(), x.new_zeros(h.shape)))[0][:, -1, :])


def cell_loop(net, x):
    state, outputs = None, torch.zeros(len(x), x.shape[1], 2)
    for t, row in enumerate(x.unbind(1)):
        state = net.cell(row, state)
        outputs[:, t] = net.fc(state[0])
    return outputs


def in_place(net, x):
    y = net.fc(net.rnn(x)[0])
    y *= 3
    y += 1
    return (2 - y).relu_() / 4


def batch_norm():
    layer = nn.BatchNorm1d(6)
    for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(values, 0.5, 2)
    return layer


FORWARDS = {
    "last step": lambda n, x: n.fc(n.rnn(x)[0][:, -1]),
    "final state": lambda n, x: n.fc(n.rnn(x)[1][0][-1]),
    "zero states": zero_states,
    "state returned": lambda n, x: (lambda y, state: (n.fc(y), state))(*n.rnn(x)),
    "flattened": lambda n, x: n.fc(n.rnn(x)[0].contiguous().view(-1, 6)).view(len(x), -1, 2),
    "different widths": lambda n, x: n.wide(n.other(n.rnn(torch.tanh(n.embed(x)))[0])[0]),
    "time first inside": lambda n, x: n.fc(n.time_first(x.permute(1, 0, 2))[0][-1]),
    "one probability": lambda n, x: F.softmax(n.fc(n.rnn(x)[0][:, -1]), dim=1)[:, 1:],
    "own scaling": lambda n, x: n.fc(n.rnn((x.float() - torch.arange(3)) / 2.5)[0]) * 125,
    "written silu": lambda n, x: (lambda y: y * y.sigmoid())(n.fc(n.rnn(x)[0])),
    "batch norm": lambda n, x: n.fc(n.norm(n.rnn(x)[0][:, -1])),
    "never negative, in pieces": lambda n, x: torch.cat(
        [n.fc(own) for own in n.rnn(x)[0].split(4, 1)], 1
    ).clamp(min=0),
    "never negative": lambda n, x: n.fc(n.rnn(x)[0].clamp_min(0)).clip(min=0),
    "cell loop": cell_loop,
    "in place": in_place,
}


def net_with(forward):
    return Net(
        forward,
        fc=nn.Linear(6, 2),
        wide=nn.Linear(9, 2),
        rnn=lstm(layers=2),
        other=gru(6, 9),
        time_first=gru(batch_first=False),
        cell=nn.LSTMCell(3, 6),
        embed=nn.Linear(3, 3),
        norm=batch_norm(),
    )


@pytest.mark.parametrize("forward", FORWARDS.values(), ids=FORWARDS)
def test_a_whole_module_is_read_from_its_forward(forward):
    net, x = net_with(forward), noise()
    assert_gives(Model.from_torch(net), x, torch_output(net, x))


@pytest.mark.parametrize("batch", [1, 5])
@pytest.mark.parametrize("batch_first", [True, False])
def test_zero_states_of_a_fixed_batch_size(batch, batch_first):
    rnn, state = lstm(batch_first=batch_first), (torch.zeros(1, batch, 6),) * 2
    model = Model.from_torch(Net(lambda n, x: n.rnn(x, state)[0], rnn=rnn))
    assert_gives(model, noise(), np.stack([torch_output(rnn, series) for series in noise()]))


def test_too_few_names_are_not_blamed_on_the_network():
    net = Net(lambda n, x: n.rnn(x)[0][:, -1], rnn=lstm(2))
    with pytest.raises(InputError, match="2 inputs, and inputs names 1"):
        Model.from_torch(net, inputs="a,b")


def test_a_state_that_cannot_be_none_asks_for_a_wrapper():
    class Detaching(Net):
        def forward(self, x, hidden):
            return self.rnn(x, hidden.detach())

    with pytest.raises(InputError, match="given None for a state; wrap it"):
        Model.from_torch(Detaching(None, rnn=gru()))


def test_a_head_written_for_the_last_step():
    rnn, head = lstm(), nn.Sequential(batch_norm(), nn.Linear(6, 3), nn.Softmax(dim=1))
    expected = torch_output(head, torch_output(rnn, noise())[:, -1])
    assert_gives(Model.from_torch(rnn, head), noise(), expected)


def test_an_input_layer_sets_the_number_of_inputs():
    net = Net(lambda n, x: n.rnn(n.first(x).relu())[0], rnn=gru(5), first=nn.Linear(3, 5))
    assert_gives(Model.from_torch(net), noise(), torch_output(net, noise()))


def test_a_module_that_takes_plain_values():
    net = Net(lambda n, x: n.rnn(x.unsqueeze(-1))[0][:, -1], rnn=lstm(1))
    x = noise(inputs=1)
    assert_gives(Model.from_torch(net), x, torch_output(net, x[..., 0]))


def test_packed_sequences_and_a_state_argument():
    class Packing(Net):
        def forward(self, x, lengths, hidden):
            packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
            y, _ = pad_packed_sequence(self.rnn(packed, hidden)[0], batch_first=True)
            return y[torch.arange(len(x)), lengths - 1]

    net = Packing(None, rnn=lstm())
    assert_gives(Model.from_torch(net), noise(), torch_output(net.rnn, noise())[:, -1])


def test_the_module_is_left_as_it_was_and_is_not_shared():
    def remembering(net, x):
        y, net.memory = net.rnn(x.view(len(x), 1, -1), net.memory)
        return y[-1]

    net = Net(remembering, rnn=lstm(batch_first=False))
    net.memory = None
    model = Model.from_torch(net)
    assert net.training
    assert net.memory is None
    expected = torch_output(net, noise()[0])
    nn.init.zeros_(net.rnn.weight_ih_l0)
    assert_gives(model, noise()[:1], expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_precisions(dtype):
    rnn = gru().to(dtype)
    model = Model.from_torch(rnn)
    assert next(rnn.parameters()).dtype == dtype
    assert_gives(model, noise(), torch_output(rnn.float(), noise()))


def test_a_model_survives_its_file_and_pickle(tmp_path):
    rnn = lstm(proj_size=2)
    model = Model.from_torch(rnn, inputs=["a", "b", "c"], scaler=([1, 2, 3], 0.1), window=5)
    model.save(tmp_path / "model")
    for copy in (Model.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy._spec == model._spec
        assert_gives(copy, noise(), torch_output(rnn, noise()))


REFUSED = [
    (lambda n, x: n.rnn(x)[0].cumsum(1), "operation cumsum"),
    (lambda n, x: n.rnn(x - x.mean(0))[0], "mixes the series"),
    (lambda n, x: torch.einsum("btu->bu", n.rnn(x)[0]), "einsum: write it with matmul"),
    (lambda n, x: n.rnn(x)[0][:, -4:], "changes with the number of steps"),
    (lambda n, x: n.rnn(x, (torch.ones(2, len(x), 6),) * 2)[0], "initial state"),
    (lambda n, x: n.rnn(x.nan_to_num())[0], "nan_to_num"),
    (lambda n, x: n.rnn(x)[0] * (2 if 0 in x else 1), "with contains"),
    (lambda n, x: n.rnn(x)[0] * (2 if x.equal(0 * x) else 1), "with equal"),
    (lambda n, x: n.rnn(x[:, -512:])[0].mean(1), "changes with the number of steps"),
    (lambda n, x: n.rnn(x)[0][:, -3:].sum(1) / min(3, x.shape[1]), "changes with the number"),
    (lambda n, x: (n.fc(y := n.rnn(x)[0]), y.relu()), "several outputs"),
    (lambda n, x: F.dropout(n.rnn(x)[0], training=True), "failed its check"),
    (lambda n, x: n.rnn(x)[0] * torch.linspace(0, 1, x.shape[1])[:, None], "as window"),
    (lambda n, x: F.max_pool1d(n.rnn(x)[0].mT, 2, ceil_mode=True), "max_pool1d with these"),
    (lambda n, x: n.rnn(x[:, -50:])[0][:, -1], "changes with the number of steps"),
    (lambda n, x: n.rnn(x)[0] / x.shape[1], "changes with the number of steps"),
    (lambda n, x: n.rnn(x - x[0, 0, 0].item())[0], "with item"),
    (lambda n, x: n.fc(n.rnn(x)[0].flatten(1)), "failed on a random input of shape"),
    (lambda n, x: n.rnn(x.view(len(x), 24, 3))[0], "give that as window"),
]


@pytest.mark.parametrize(("forward", "reason"), REFUSED, ids=[reason for _, reason in REFUSED])
def test_what_a_forward_may_not_do(forward, reason):
    with pytest.raises(InputError, match=reason):
        Model.from_torch(net_with(forward))


def test_values_that_escape_the_tracer_fail_the_check_in_a_batch_of_one():
    net = Net(
        lambda n, x: n.rnn(x, torch.zeros(1, 1, 3))[0][:, -1] + torch.autograd.Variable(x)[:, -1],
        rnn=gru(3, 3),
    )
    with pytest.raises(InputError, match="failed its check"):
        Model.from_torch(net, window=5)


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (nn.Linear(3, 4), "holds no nn.LSTM"),
        (lstm().state_dict(), "tsbatch import"),
    ],
)
def test_other_modules_are_refused_by_name(module, reason):
    with pytest.raises(InputError, match=reason):
        Model.from_torch(module)


@pytest.mark.parametrize("bidirectional", [False, True])
def test_diverged_weights_are_refused(bidirectional):
    rnn = lstm(bidirectional=bidirectional)
    nn.init.constant_(rnn.bias_hh_l0, np.nan)
    with pytest.raises(InputError, match="NaN"):
        Model.from_torch(rnn)


def test_a_network_that_needs_more_precision_than_the_kernels_have_is_refused():
    rnn, head = lstm(), nn.Linear(6, 1, bias=False)
    with torch.no_grad():
        for weights in rnn.parameters():
            weights[12:18] *= 1e-5  # the candidate, whose tanh is then tiny
        head.weight *= 1e5
    with pytest.raises(InputError, match="failed its check"):
        Model.from_torch(rnn, head)


def test_an_argument_that_was_taken_for_lengths_is_named():
    class Decoder(Net):
        def forward(self, x, target_len):
            return torch.cat([self.rnn(x)[1][-1] for _ in range(target_len)], 1)

    with pytest.raises(InputError, match="lengths for 'target_len'; wrap it"):
        Model.from_torch(Decoder(None, rnn=gru(3)), window=5)
