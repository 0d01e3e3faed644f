"""The models that a request can choose from, and the limits that it must keep to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tsbatch.arguments import Level
from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.server.http.errors import HttpError, Reason, check_limit
from tsbatch.server.settings import Limits
from tsbatch.server.v1.schemas import MOST_LEVELS

_NUMBERS_PER_STEP = 10
SPLIT = "Split it into several requests."


@dataclass(frozen=True)
class Catalog:
    models: Mapping[str, Model]
    limits: Limits
    stream_models: Mapping[str, Model] = field(default_factory=dict)
    """Those that their streams belong to. For the default, it may be an earlier bundled one."""

    def find(self, name: str | None) -> tuple[str, Model]:
        if name is None:
            return next(iter(self.models.items()))
        if name not in self.models:
            names = ", ".join(map(repr, self.models))
            raise HttpError(Reason.not_found, f"There is no model {name!r}. Choose from {names}.")
        return name, self.models[name]

    def find_for_streams(self, wanted: str | None) -> tuple[str, Model]:
        name, model = self.find(wanted)
        return name, self.stream_models.get(name, model)

    def levels(self, level: Level, name: str = "level") -> Level:
        if isinstance(level, list) and len(level) > MOST_LEVELS:
            raise InputError(f"{name} has {len(level):,} items, and the limit is {MOST_LEVELS}.")
        return level

    def check_horizon(self, horizon: int) -> None:
        if horizon > (limit := self.limits.max_horizon):
            raise InputError(f"horizon is {horizon:,}, and the limit is {limit:,} (max_horizon).")

    def check_size(self, lengths: Sequence[int], horizon: int = 0) -> int:
        """The steps that series of these lengths take."""
        limits, steps = self.limits, sum(lengths) + len(lengths) * horizon
        check_limit(len(lengths), limits.max_series, "max_series", "There are {} series", SPLIT)
        longest, shorten = max(lengths, default=0), "Send its recent part, or check its times."
        check_limit(longest, limits.max_length, "max_length", "A series has {} steps", shorten)
        check_limit(steps, limits.max_steps, "max_steps", "The request takes {} steps", SPLIT)
        return steps

    def check_cost(self, steps: int) -> int:
        what = "With its covariates and paths, the request costs as much as {} steps"
        check_limit(steps, self.limits.max_steps, "max_steps", what, SPLIT)
        return steps

    def check_numbers(self, numbers: int, where: str) -> int:
        limit, name = _NUMBERS_PER_STEP * self.limits.max_steps, f"{_NUMBERS_PER_STEP} x max_steps"
        check_limit(numbers, limit, name, f"The {where} would hold {{}} numbers", SPLIT)
        return numbers

    def check_reply(self, size: int) -> int:
        what, remedy = (
            "The reply could take {} bytes",
            f"{SPLIT} Fewer levels or shorter ids help too.",
        )
        check_limit(size, self.limits.max_reply, "max_reply", what, remedy)
        return size
