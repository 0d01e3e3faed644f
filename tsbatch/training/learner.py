"""One step of training."""

from collections.abc import Iterator

import torch
from torch import Tensor

from tsbatch.training.batches import Minibatch
from tsbatch.training.loss import loss
from tsbatch.training.net import Net
from tsbatch.training.optimiser import Soap

_WARM_UP_STEPS = 40


class Learner:
    def __init__(self, net: Net, batches: Iterator[Minibatch], slots: int, rate: float) -> None:
        self.steps = 0
        self._net, self._rate = net, rate
        self._batches = batches
        self._optimiser = Soap(net.parameters())
        self._state = net.zero_state(slots)

    def step(self, progress: float) -> float:
        """Learn from one batch and give its loss. `progress` is the share of the budget spent."""
        cost = self._loss(next(self._batches))
        self._net.zero_grad()
        cost.backward()  # type: ignore[no-untyped-call]
        self.steps += 1
        if torch.nn.utils.clip_grad_norm_(self._net.parameters(), 1.0).isfinite():
            self._optimiser.step(self._rate * min(self.steps / _WARM_UP_STEPS, 1 - progress))
        return cost.item()

    def _loss(self, batch: Minibatch) -> Tensor:
        device = self._state.device
        rows = torch.from_numpy(batch.rows).to(device)
        self._state[:, :, torch.from_numpy(batch.fresh).to(device)] = 0
        state = self._state[:, :, batch.order]
        sizes = [steps * slots for steps, slots in batch.stages]
        encoded = torch.split(self._net.encode(rows), sizes)
        hidden: list[Tensor] = []
        for stage, (steps, slots) in zip(encoded, batch.stages, strict=True):
            outputs, state = self._net.recur(stage.view(steps, slots, -1), state[:, :, :slots])
            if not hidden:
                self._state[:, :, batch.order] = state.detach()
            hidden.append(outputs.flatten(0, 1))
        outputs = self._net.decode(torch.cat(hidden))
        return loss(outputs, rows, torch.from_numpy(batch.wanted).to(device), batch.stages)
