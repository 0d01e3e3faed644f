"""The state of some streams, and its bytes. Their order is part of the state file's format."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.detector import Detector
from tsbatch.arrays import Float64s
from tsbatch.predictors.protocol import Predictor
from tsbatch.streams.record import Words


class StreamStates:
    """The predictor's state and the detector's, from what is stored of each stream, if anything.

    A stream of `width` joint columns has the detector's own arrays, and then a part for each
    column. `seasons` has a row for each column too.
    """

    def __init__(
        self, predictor: Predictor[Any], seasons: Float64s, stored: Sequence[bytes], width: int = 0
    ) -> None:
        self.model, self.detector = predictor.start(seasons.copy()), Detector(len(stored), width)
        detector, (network, *others) = self.detector, predictor.arrays(self.model)
        self._shared = _as_words(detector.trackers, *detector.joint)
        self._own = _as_words(detector.severities, network, detector.alarms, *others)
        unused = np.broadcast_to(predictor.padding(self.model), len(seasons)) // 4
        self._sizes = (sum(part.shape[1] for part in self._own) - unused[:: width or 1]).tolist()

        shared, own = self._joined()
        for first, columns, size, content in zip(shared, own, self._sizes, stored, strict=True):
            if content:
                words = np.frombuffer(content, np.uint32)
                first[:] = words[: len(first)]
                columns[:, :size] = words[len(first) :].reshape(-1, size)
        _split(shared, self._shared)
        _split(own.reshape(len(seasons), -1), self._own)

    def pack(self) -> list[Words]:
        rows = zip(*self._joined(), self._sizes, strict=True)
        return [np.concatenate([first, columns[:, :size].ravel()]) for first, columns, size in rows]

    def _joined(self) -> tuple[Words, Words]:
        """(streams, words) and (streams, columns, words)."""
        shared, own = (np.concatenate(parts, axis=1) for parts in (self._shared, self._own))
        return shared, own.reshape(len(shared), -1, own.shape[1])


def _as_words(*arrays: NDArray[Any]) -> list[Words]:
    return [array.reshape(-1).view(np.uint32).reshape(len(array), -1) for array in arrays]


def _split(words: Words, parts: list[Words]) -> None:
    column = 0
    for part in parts:
        part[:] = words[:, column : column + part.shape[1]]
        column += part.shape[1]
