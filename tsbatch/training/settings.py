"""What a user may say about a training run. Checking it needs no torch."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from tsbatch.arguments import as_count
from tsbatch.errors import InputError
from tsbatch.model.model import Model

DEFAULT_MINUTES = 2.0
_MOST_UNITS, _MOST_LAYERS = 1024, 8


@dataclass(frozen=True)
class TrainingSettings:
    horizon: int
    cell: str = "lstm"
    minutes: float | None = None
    steps: int | None = None
    seed: int = 0
    hidden_size: int | None = None
    layers: int | None = None
    device: str = "auto"
    model: Model | None = None
    """To continue from, in place of the bundled one."""

    def __post_init__(self) -> None:
        as_count("horizon", self.horizon)
        if self.cell not in ("lstm", "gru"):
            raise InputError(f"cell must be 'lstm' or 'gru', not {self.cell!r}.")
        if self.minutes is not None and not (
            isinstance(self.minutes, Real) and 0 < float(self.minutes) < math.inf
        ):
            raise InputError(f"minutes must be a number above 0, not {self.minutes!r}.")
        if not (isinstance(self.seed, Integral) and 0 <= int(self.seed) < 2**63):
            raise InputError(f"seed must be a whole number, 0 or more, not {self.seed!r}.")
        limits = {"steps": math.inf, "hidden_size": _MOST_UNITS, "layers": _MOST_LAYERS}
        for name, most in limits.items():
            value = getattr(self, name)
            if value is not None and as_count(name, value) > most:
                raise InputError(f"{name} can be at most {most}, not {value}.")
        if self.model is not None and not self.is_fine_tuning:
            raise InputError(
                "model is continued as it is, so it goes without cell, hidden_size and layers."
            )

    @property
    def is_fine_tuning(self) -> bool:
        """Whether the run starts from a trained model, as it does unless given another shape."""
        return self.cell == "lstm" and self.hidden_size is None and self.layers is None

    def progress(self, steps: int, seconds: float) -> float:
        """The share of the budget spent. With two budgets, the first to run out ends the run."""
        minutes = self.minutes or (math.inf if self.steps else DEFAULT_MINUTES)
        return max(steps / (self.steps or math.inf), seconds / (60 * minutes))
