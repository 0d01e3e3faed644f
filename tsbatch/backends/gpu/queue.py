"""How work reaches a torch device."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeAlias

import torch

Action: TypeAlias = Callable[[], None]


class Queue:
    """Runs each action at once. A GPU's queue only promises to run them in order."""

    asynchronous = False

    def __init__(self, device: torch.device, threads: int | None = None) -> None:
        self.device = device
        self._threads = threads

    def host_table(self, like: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(like, device="cpu")

    def prepare(self, actions: Sequence[Action]) -> Sequence[Action]:
        """Equivalent actions that are cheaper to repeat. Preparing one may run it."""
        return actions

    def submit(self, action: Action) -> Action:
        """Returns a function that waits until the action has run."""
        usual = torch.get_num_threads()
        with ExitStack() as restore:
            if self._threads and self._threads != usual:
                torch.set_num_threads(self._threads)
                restore.callback(torch.set_num_threads, usual)
            action()
        return lambda: None
