"""PyTorch networks that are more than a chain, each with three inputs."""

import torch
from torch import nn
from torch.nn import functional as F

from tests.model.importers.support import WINDOW, Net, gru, lstm


def attention(net, x):
    y = net.rnn(x)[0]
    return net.fc((F.softmax(net.score(y).tanh(), dim=1) * y).sum(1))


def dot_attention(net, x):
    y, (h, _) = net.rnn(x)
    weights = torch.bmm(y, h[-1].unsqueeze(2)).squeeze(2).softmax(1)
    return net.fc(torch.bmm(y.transpose(1, 2), weights.unsqueeze(2)).squeeze(2))


def multi_head(net, x):
    y = net.rnn(x)[0]
    return net.fc(net.norm(y + net.look(y, y, y)[0]).mean(1))


def convolution(net, x):
    y = F.max_pool1d(net.norm(net.conv(x.transpose(1, 2))).relu(), 2)
    return net.fc(net.rnn(y.permute(0, 2, 1))[0][:, -1])


def causal_convolution(net, x):
    y = net.conv(F.pad(x.transpose(1, 2), (4, 0))).transpose(1, 2)
    return net.fc(F.avg_pool1d(net.rnn(y)[0].transpose(1, 2), 2).flatten(1))


def encoder_decoder(net, x):
    state, y, steps = net.rnn(x)[1], x[:, -1:, :1], []
    for _ in range(4):
        output, state = net.decoder(y, state)
        steps.append(y := net.fc(output))
    return torch.cat(steps, 1)


def from_zeros(net, x):
    return net.fc(net.decoder(x.new_zeros(len(x), 4, 6), net.rnn(x)[1])[0])


def standardised(net, x):
    mean, deviation = x.mean(1, keepdim=True), x.std(1, keepdim=True) + 1e-3
    y = net.fc(net.rnn((x - mean) / deviation)[0][:, -1])
    return y * deviation[:, 0, :2] + mean[:, 0, :2]


def column_by_column(net, x):
    columns = (x - x.mean(1, keepdim=True)).transpose(1, 2).reshape(-1, WINDOW, 1)
    return net.fc(net.rnn(columns)[1][-1]).view(len(x), -1)


def autoencoder(net, x):
    code = net.rnn(x)[1][0][-1]
    return net.fc(net.decoder(code.unsqueeze(1).repeat(1, x.shape[1], 1))[0])


def head(inputs=6, outputs=2):
    return nn.Linear(inputs, outputs)


def both_ways(rnn=lstm):
    return rnn(layers=2, bidirectional=True)


ANY_LENGTH = {
    "bidirectional": lambda: Net(
        lambda n, x: n.fc(n.rnn(x)[0][:, -1]), rnn=both_ways(), fc=head(12)
    ),
    "final states": lambda: Net(
        lambda n, x: n.fc(torch.cat([*n.rnn(x)[1][-2:]], 1)), rnn=both_ways(gru), fc=head(12)
    ),
    "mean": lambda: Net(lambda n, x: n.fc(n.rnn(x)[0].mean(1)), rnn=gru(), fc=head()),
    "max": lambda: Net(lambda n, x: n.fc(n.rnn(x)[0].max(dim=1).values), rnn=gru(), fc=head()),
    "steps first": lambda: Net(
        lambda n, x: n.fc(n.rnn(x.transpose(0, 1))[0].amax(0)),
        rnn=lstm(batch_first=False),
        fc=head(),
    ),
    "attention": lambda: Net(attention, rnn=lstm(), score=head(6, 1), fc=head()),
    "dot attention": lambda: Net(dot_attention, rnn=lstm(), fc=head()),
    "layer norm": lambda: Net(
        lambda n, x: n.fc(n.norm(n.rnn(x)[0][:, -1])), rnn=gru(), norm=nn.LayerNorm(6), fc=head()
    ),
    "skip": lambda: Net(
        lambda n, x: n.fc(torch.cat([n.rnn(x)[0], x], -1)[:, -1]) + x[:, -1, :2],
        rnn=lstm(),
        fc=head(9),
    ),
    "cell state": lambda: Net(lambda n, x: n.fc(n.rnn(x)[1][1][-1]), rnn=lstm(), fc=head()),
    "plain, both ways": lambda: Net(
        lambda n, x: n.fc(n.rnn(x)[0][:, 0]),
        rnn=nn.RNN(3, 6, nonlinearity="relu", batch_first=True, bidirectional=True),
        fc=head(12),
    ),
    "encoder-decoder": lambda: Net(encoder_decoder, rnn=lstm(), decoder=lstm(1), fc=head(6, 1)),
    "decoder of zeros": lambda: Net(from_zeros, rnn=gru(), decoder=gru(6), fc=head(6, 1)),
}
ON_WINDOWS = {
    "multi-head": lambda: Net(
        multi_head,
        rnn=gru(),
        look=nn.MultiheadAttention(6, 2, batch_first=True),
        norm=nn.LayerNorm(6),
        fc=head(),
    ),
    "convolution": lambda: Net(
        convolution,
        conv=nn.Conv1d(3, 5, 3, padding=1),
        norm=nn.BatchNorm1d(5),
        rnn=lstm(5),
        fc=head(),
    ),
    "causal convolution": lambda: Net(
        causal_convolution, conv=nn.Conv1d(3, 6, 3, dilation=2, groups=3), rnn=gru(6), fc=head(24)
    ),
    "flatten": lambda: Net(lambda n, x: n.fc(n.rnn(x)[0].flatten(1)), rnn=lstm(), fc=head(48)),
    "as many outputs as steps": lambda: Net(
        lambda n, x: n.fc(n.rnn(x)[0].mean(1)).sigmoid(), rnn=gru(), fc=head(6, WINDOW)
    ),
    "by position": lambda: Net(
        lambda n, x: n.rnn(x * torch.linspace(0, 1, x.shape[1])[:, None])[0][:, -1], rnn=gru()
    ),
    "column by column": lambda: Net(column_by_column, rnn=gru(1), fc=head(6, 1)),
    "standardised": lambda: Net(standardised, rnn=gru(), fc=head()),
}


def an_autoencoder(columns=3):
    return Net(autoencoder, rnn=lstm(columns), decoder=lstm(6), fc=head(6, columns))


class WithCodes(Net):
    def forward(self, x, hour):
        return self.steps(self, x, hour)


class Embedding(nn.Module):
    """A store's number as an argument, and a weekday in the last column."""

    def __init__(self):
        super().__init__()
        self.store, self.day = nn.Embedding(5, 3), nn.Embedding(7, 2)
        self.rnn, self.fc = lstm(6), head(6, 1)

    def forward(self, x, store):
        stores = self.store(store).unsqueeze(1).expand(-1, x.shape[1], -1)
        rows = torch.cat([x[..., :1], self.day(x[..., 1].long()), stores], dim=2)
        return self.fc(self.rnn(rows)[0][:, -1])
