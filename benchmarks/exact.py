"""The error of a contestant, against PyTorch in float64."""

import copy

import numpy as np
import torch

from benchmarks.throughput.workloads import Arrays

_CHECKED_SERIES = 64


class Exact:
    """The outputs for the first few series."""

    @torch.inference_mode()
    def __init__(self, rnn: torch.nn.RNNBase, head: torch.nn.Linear, series: Arrays) -> None:
        rnn, head = copy.deepcopy(rnn).double(), copy.deepcopy(head).double()
        some = (torch.from_numpy(rows).double() for rows in series[:_CHECKED_SERIES])
        self._outputs = torch.cat([head(rnn(rows)[0]) for rows in some]).numpy()

    def error_of(self, outputs: Arrays) -> float:
        """The largest, in standard deviations of the outputs."""
        errors = np.concatenate(outputs[:_CHECKED_SERIES]) - self._outputs
        return float(np.abs(errors).max() / self._outputs.std())
