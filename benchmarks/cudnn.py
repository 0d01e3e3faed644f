"""The peer on a GPU: a PyTorch module on length-sorted batches, padded on the device."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pack_padded_sequence

from benchmarks.throughput.workloads import INPUTS, Arrays, lengths_of
from tsbatch.arrays import offsets_of

_ROWS_WORTH_A_THREAD = 1 << 20


class Setting(NamedTuple):
    batch: int
    is_packed: bool
    tf32: bool = False
    """PyTorch's default for cuDNN. It rounds a product's operands to 11 bits."""

    def __str__(self) -> str:
        return f"{'packed' if self.is_packed else 'padded'}, batch {self.batch:,}"


class Peer:
    """It makes one upload and one download, both through pinned memory."""

    def __init__(self, rnn: torch.nn.RNNBase, head: torch.nn.Linear, threads: int) -> None:
        self._rnn, self._head, self._device = rnn, head, head.weight.device
        self._threads, self._pool = threads, ThreadPoolExecutor(threads)

    def run(self, setting: Setting, series: Arrays) -> Arrays:
        offsets = offsets_of(lengths_of(series))
        outputs = self.compute(setting, self.upload(series, offsets), offsets)
        results = self._on_host(outputs.shape).copy_(outputs).numpy()
        return [results[start:end] for start, end in pairwise(offsets.tolist())]

    def upload(self, series: Arrays, offsets: np.ndarray) -> torch.Tensor:
        """The rows end to end, and a spare one for padding to read."""
        staged = self._on_host((offsets[-1] + 1, INPUTS))
        rows, shards = staged.numpy(), min(self._threads, offsets[-1] // _ROWS_WORTH_A_THREAD + 1)
        rows[-1] = 0

        def join(cut: tuple[int, int]) -> None:
            first, stop = cut
            np.concatenate(series[first:stop], out=rows[offsets[first] : offsets[stop]])

        cuts = pairwise(np.unique(np.linspace(0, len(series), shards + 1, dtype=int)))
        list((self._pool.map if shards > 1 else map)(join, cuts))
        return staged.to(self._device, non_blocking=True)

    @torch.inference_mode()
    def compute(self, setting: Setting, rows: torch.Tensor, offsets: np.ndarray) -> torch.Tensor:
        lengths, spare = np.diff(offsets), int(offsets[-1])
        order = np.argsort(-lengths)
        bounds = np.stack([offsets[order], offsets[order + 1]])
        starts, ends = torch.from_numpy(bounds).to(self._device)
        outputs = rows.new_empty(spare + 1, self._head.out_features)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=setting.tf32):
            for first in range(0, len(lengths), setting.batch):
                members = slice(first, first + setting.batch)
                steps = lengths[order[members]]
                index = starts[members] + torch.arange(int(steps[0]), device=self._device)[:, None]
                index = index.masked_fill(index >= ends[members], spare)
                if setting.is_packed:
                    index = pack_padded_sequence(index, torch.from_numpy(steps))
                    hidden = self._rnn(index._replace(data=rows[index.data]))[0]
                    outputs[index.data] = self._head(hidden.data)
                else:
                    outputs[index] = self._head(self._rnn(rows[index])[0])
        return outputs

    def _on_host(self, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.empty(shape, pin_memory=self._device.type == "cuda")
