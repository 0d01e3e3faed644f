"""The `triton` backend: a whole span is one launch of a fused kernel."""

import torch
from torch import Tensor

from tsbatch.backends.gpu.device import Advance, DeviceBackend
from tsbatch.backends.gpu.staging import Tables
from tsbatch.backends.gpu.triton.kernel import run_span
from tsbatch.backends.gpu.triton.packing import Tiling, TritonWeights
from tsbatch.model.network import Network

TILING = Tiling(16, 16, 64, 4, 3, "ieee", 2)


class TritonBackend(DeviceBackend):
    name = "triton"

    def _default_slots(self, device: torch.device) -> int:
        if device.type != "cuda":
            return TILING.lanes
        multiprocessors: int = torch.cuda.get_device_properties(device).multi_processor_count
        return TILING.lanes * TILING.programs * multiprocessors

    def _load(self, network: Network, tables: Tables[Tensor], states: Tensor) -> Advance:
        tiling = TILING
        packed = TritonWeights(network, tiling)
        weights = torch.tensor(packed.weights, device=states.device)
        scratch = states.new_zeros(self._lanes_for(self.slots), max(packed.config.scratch, 1))
        memory = tables.indices, tables.inputs, states, tables.outputs, scratch, weights
        options = {"num_warps": tiling.warps, "num_stages": tiling.stages}

        def advance(lanes: int, ticks: int) -> None:
            run_span[(lanes // tiling.lanes,)](*memory, ticks, packed.config, **options)

        advance(tiling.lanes, 0)  # compiles
        return advance

    def _lanes_for(self, live: int) -> int:
        return -(-live // TILING.lanes) * TILING.lanes
