"""The state of some streams, and its bytes. Their order is part of the state file's format."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.detector import Detector
from tsbatch.anomalies.scores import Scores
from tsbatch.arrays import Float64s
from tsbatch.engine.task import Task
from tsbatch.predictors.protocol import Predictor
from tsbatch.streams.log import Log
from tsbatch.streams.record import Buffer, Words
from tsbatch.tasks import joint


class StreamStates:
    """The predictor's state and the detector's, from what is stored of each stream, if anything.

    A stream of `width` joint columns has the detector's own arrays, and then a part for each
    column.
    """

    def __init__(
        self, predictor: Predictor[Any], seasons: Float64s, stored: Sequence[Buffer], width: int = 0
    ) -> None:
        self._predictor, self._seasons, self._width = predictor, seasons.copy(), width
        self.model = predictor.start(seasons.repeat(width or 1, axis=0))
        detector = self._detector = Detector(len(stored), width)
        network, *others = predictor.arrays(self.model)
        self._shared = _as_words(detector.trackers, *detector.joint)
        *self._own, self._last = _as_words(detector.severities, network, detector.alarms, *others)
        unused = np.broadcast_to(predictor.padding(self.model), len(self._last)) // 4
        self._last_sizes = (self._last.shape[1] - unused).tolist()
        for stream, content in enumerate(stored):
            if content:
                words, start = np.frombuffer(content, np.uint32), 0
                for part in self._parts(stream):
                    part[:] = words[start : (start := start + len(part))]

    def packed(self, stream: int) -> bytes:
        return b"".join([part.data for part in self._parts(stream)])

    def score(self, log: Log, levels: Sequence[float]) -> Task[Scores]:
        """Move past a log's steps."""
        columns = joint.by_column(log.panel(self._seasons), self._width)
        residuals = yield from self._predictor.advance(self.model, columns, levels)
        return self._detector.score(columns, residuals, log.thresholds)

    def _parts(self, stream: int) -> list[Words]:
        parts, each = [array[stream] for array in self._shared], self._width or 1
        for row in range(stream * each, (stream + 1) * each):
            parts += [array[row] for array in self._own]
            parts.append(self._last[row, : self._last_sizes[row]])
        return parts


def _as_words(*arrays: NDArray[Any]) -> list[Words]:
    return [array.reshape(-1).view(np.uint32).reshape(len(array), -1) for array in arrays]
