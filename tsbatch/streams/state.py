"""The state of some streams, and its bytes. Their order is part of the state file's format."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tsbatch.anomalies.scores import new_alarms
from tsbatch.arrays import Float64s
from tsbatch.predictors.protocol import Predictor
from tsbatch.streams.record import Words


class StreamStates:
    """The predictor's state and the alarms', from what is stored of each stream, if anything."""

    def __init__(
        self, predictor: Predictor[Any], seasons: Float64s, stored: Sequence[bytes]
    ) -> None:
        self._predictor = predictor
        self.model, self.alarms = predictor.start(seasons.copy()), new_alarms(len(seasons))
        parts, column = self._parts(), 0
        words = np.concatenate(parts, axis=1)
        for row, content in zip(words, stored, strict=True):
            row.data.cast("B")[: len(content)] = content
        for part in parts:
            part[:] = words[:, column : column + part.shape[1]]
            column += part.shape[1]

    def pack(self) -> list[Words]:
        words = np.concatenate(self._parts(), axis=1)
        sizes = np.full(len(words), words.shape[1]) - self._predictor.padding(self.model) // 4
        return [row[:size] for row, size in zip(words, sizes.tolist(), strict=True)]

    def _parts(self) -> list[Words]:
        network, *others = self._predictor.arrays(self.model)
        arrays = network, self.alarms, *others
        return [array.reshape(-1).view(np.uint32).reshape(len(array), -1) for array in arrays]
