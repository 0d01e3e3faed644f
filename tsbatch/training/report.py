"""What a training run says about its result."""

from dataclasses import dataclass
from typing import NamedTuple

LEVELS = (40.0, 80.0)
"""With the median, their bounds are the quantiles 0.1, 0.3, 0.5, 0.7 and 0.9."""


class Accuracy(NamedTuple):
    mase: float
    loss: float
    """The quantile loss, scaled as MASE is. The weights with the least are kept."""
    coverage: float


@dataclass(frozen=True)
class Report:
    accuracies: dict[str, Accuracy]
    """Of the trained model, the one to compare it with, and seasonal naive."""
    windows: int
    steps: int
    best_step: int
    interrupted: bool

    def __str__(self) -> str:
        ending = "Interrupted after" if self.interrupted else "Trained for"
        lines = [
            f"{ending} {self.steps:,} steps; kept the weights of step {self.best_step:,}.",
            f"On {self.windows:,} held-out window{'s' * (self.windows != 1)}:",
            f"{'':14}  {'MASE':>7}  {'scaled quantile loss':>20}  {'coverage 80':>11}",
            *(
                f"{name:14}  {mase:7.3f}  {loss:20.3f}  {coverage:10.1f}%"
                for name, (mase, loss, coverage) in self.accuracies.items()
            ),
        ]
        (_, trained), (name, start), _ = self.accuracies.items()
        if trained.loss >= start.loss:
            lines.append(f"Training did not improve on the {name.removesuffix(' model')} model.")
        return "\n".join(lines)
