"""How rare a signal is for its own series, judged by the largest values that it has had."""

import math

import numpy as np

from tsbatch.arrays import Record
from tsbatch.jit import inline

BLOCK = 8  # only the largest of a block counts as an extreme, since neighbours are alike
MEMORY = 10_000
_EXTREMES = 16
_FADE = 1 - BLOCK / (5 * MEMORY)
_CHANCES = 2.0  # the signals overlap, and give a value about this many independent chances
_SEEN = 3.4  # the score that the largest extreme usually has
_SHAPE = 0.7  # of a generalised Pareto tail, at its heaviest

TAIL = np.dtype(
    [
        ("signal", "f8"),
        ("block", "f8"),  # the largest of the current block
        ("extremes", "f8", _EXTREMES),  # largest first
        ("start", "f8"),  # the least of them
        ("scale", "f8"),  # their mean excess over it
    ]
)


@inline
def start_score(count: int) -> float:
    """The score at the start of a tail, once the block that holds value `count` has been closed."""
    return math.log10(min(count, MEMORY) / (_known(count + BLOCK) * _CHANCES))


@inline
def rarity(tail: Record, signal: float, count: int, at_start: float, least_scale: float) -> float:
    """Minus log10 of the chance of a signal this large, after `count` values.

    Beyond the start of the tail, excesses are taken as exponential with a scale that is only known
    from a few extremes. That makes the next one Pareto, and wary in a young series.
    """
    scale, known = max(tail.scale, least_scale, 1e-300), _known(count)
    if signal <= tail.start:
        return float(at_start * signal / (tail.start + 1e-300))
    excess = min((signal - tail.start) / ((known - 1) * scale), 1e30)
    return float(at_start + (known - 1) * math.log10(1 + excess)) if known > 1 else 0.0


@inline
def with_power_law(score: float, count: int, at_start: float, heavy: float) -> float:
    """A `rarity` again, for a tail that goes on as a power law beyond what has been seen of it."""
    shape, extremes = _SHAPE * heavy, _known(count) - 1
    if score <= _SEEN or shape <= 0:
        return score
    seen = 10 ** (max(_SEEN - at_start, 0.0) / extremes)
    beyond = extremes * max(10 ** ((score - at_start) / extremes) - seen, 0.0)
    return at_start + extremes * math.log10(seen + math.log1p(shape * beyond) / (shape * extremes))


@inline
def remember(tail: Record, count: int) -> None:
    """A glitch enters as a modest record, or it would hide everything after it."""
    is_known = _known(count) > 3 and tail.scale
    ceiling = tail.extremes[0] + 1.5 * tail.scale if is_known else math.inf
    tail.block = max(tail.block, min(tail.signal, ceiling))
    if not ends_block(count):
        return
    entrant, total, known = tail.block, 0.0, _known(count + BLOCK)
    for rank in range(known):
        held = tail.extremes[rank] * _FADE
        tail.extremes[rank], entrant = max(held, entrant), min(held, entrant)
        total += tail.extremes[rank]
    tail.block, tail.start = 0.0, tail.extremes[known - 1]
    tail.scale = (total - known * tail.start) / max(known - 1, 1) + 0.01 * tail.start


@inline
def ends_block(count: int) -> bool:
    return count % BLOCK == BLOCK - 1


@inline
def _known(count: int) -> int:
    return min(count // BLOCK, _EXTREMES)
