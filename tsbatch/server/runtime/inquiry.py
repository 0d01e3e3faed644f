"""A forecast or a score that is yet to be computed, alone or along with others like it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.engine.task import Task
from tsbatch.predictors.protocol import Prediction, Predictor, Scores
from tsbatch.series.panel import Panel

Answer: TypeAlias = Prediction | Scores


class Question(NamedTuple):
    """What is asked of each series. Without a horizon, it is scored."""

    levels: tuple[float, ...]
    horizon: int = 0
    mean: bool = False
    threshold: float | None = None


@dataclass(slots=True)
class Inquiry:
    predictor: Predictor
    question: Question
    panel: Panel
    future: Float64s

    def __call__(self) -> Task[Answer]:
        levels, horizon, mean, threshold = self.question
        if horizon:
            return self.predictor.forecast(self.panel, horizon, levels, mean, self.future)
        return self.predictor.score(self.panel, levels, threshold)


def together(inquiries: Sequence[Inquiry]) -> Task[list[Answer]]:
    """One task for several that put the same question to the same model."""
    first, panels = inquiries[0], [inquiry.panel for inquiry in inquiries]
    future = np.concatenate([inquiry.future for inquiry in inquiries])
    answer = yield from replace(first, panel=Panel.joined(panels), future=future)()
    sizes = (len(panel) * first.question.horizon or len(panel.values) for panel in panels)
    return [answer[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
