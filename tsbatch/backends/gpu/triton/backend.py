"""The `triton` backend: a whole span is one launch of a fused kernel."""

import torch
from torch import Tensor

from tsbatch.backends.gpu.device import Advance, DeviceBackend
from tsbatch.backends.gpu.queue import open_queue
from tsbatch.backends.gpu.staging import Tables
from tsbatch.backends.gpu.triton.kernel import OPTIONS, TILE, run_span
from tsbatch.backends.gpu.triton.packing import Translation
from tsbatch.model.network import Network

_TILE: int = TILE.value
_PROGRAMS_PER_MULTIPROCESSOR = 2  # one computes while the other waits for memory


class TritonBackend(DeviceBackend):
    name = "triton"

    def __init__(
        self, network: Network, device: str, slots: int | None, threads: int | None
    ) -> None:
        queue, programs = open_queue(device, threads), 1
        if queue.device.type == "cuda":
            multiprocessors = torch.cuda.get_device_properties(queue.device).multi_processor_count
            programs = _PROGRAMS_PER_MULTIPROCESSOR * multiprocessors
        super().__init__(network, queue, slots or _TILE * programs)

    def _load(self, network: Network, tables: Tables[Tensor], states: Tensor) -> Advance:
        translation = Translation(network)
        program = translation.program
        weights = torch.tensor(translation.weights, device=states.device)
        scratch = states.new_zeros(self._lanes_for(self.slots), program.scratch)
        memory = tables.cells, tables.inputs, states, tables.outputs, scratch, weights

        def advance(lanes: int, ticks: int) -> None:
            run_span[(lanes // _TILE,)](*memory, ticks, program, **OPTIONS)

        advance(_TILE, 0)  # compiles
        return advance

    def _lanes_for(self, live: int) -> int:
        return -(-live // _TILE) * _TILE
