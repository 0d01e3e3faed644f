"""The `triton` backend: a whole span is one launch of a fused kernel."""

import torch
from torch import Tensor

from tsbatch.backends.gpu.device import Advance, DeviceBackend
from tsbatch.backends.gpu.staging import Tables
from tsbatch.backends.gpu.triton.kernel import OPTIONS, TILE, run_span
from tsbatch.backends.gpu.triton.packing import TritonWeights
from tsbatch.model.network import Network

_TILE: int = TILE.value
_PROGRAMS_PER_MULTIPROCESSOR = 2  # one computes while the other waits for memory


class TritonBackend(DeviceBackend):
    name = "triton"

    def _default_slots(self, device: torch.device) -> int:
        if device.type != "cuda":
            return _TILE
        multiprocessors: int = torch.cuda.get_device_properties(device).multi_processor_count
        return _TILE * _PROGRAMS_PER_MULTIPROCESSOR * multiprocessors

    def _load(self, network: Network, tables: Tables[Tensor], states: Tensor) -> Advance:
        packed = TritonWeights(network)
        weights = torch.tensor(packed.weights, device=states.device)
        scratch = states.new_zeros(self._lanes_for(self.slots), max(packed.config.scratch, 1))
        memory = tables.indices, tables.inputs, states, tables.outputs, scratch, weights

        def advance(lanes: int, ticks: int) -> None:
            run_span[(lanes // _TILE,)](*memory, ticks, packed.config, **OPTIONS)

        advance(_TILE, 0)  # compiles
        return advance

    def _lanes_for(self, live: int) -> int:
        return -(-live // _TILE) * _TILE
