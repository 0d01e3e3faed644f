"""The loss: the native distribution again, on tensors so that it has a gradient.

It leaves out how `distribution.read` reduces weak shared errors, which training would undo.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.special import ndtr, ndtri

from tsbatch.arrays import Float32s, Float64s, Records
from tsbatch.predictors.native_v2 import distribution as head
from tsbatch.predictors.native_v2.features import MOVES, SQUASH

_DEVIATES = head.SPACING * torch.arange(-head.SIDE, head.SIDE + 1)
_LEVELS = ndtr(_DEVIATES)
_KNOT_WEIGHTS = 0.5 * torch.exp(0.2 * _DEVIATES**2)
"""The tails count for more than in the CRPS, or they would hardly be learnt."""
_PATH_WEIGHT = 0.3
_PATH_STEPS = 48


def targets(
    values: Float64s, bases: Records, weights: Float64s, rng: np.random.Generator
) -> Float32s:
    """What `loss` needs to know of each step, in the step's own units.

    A rounded value is moved to a random place among those that round to it.
    """
    usable = ~np.isnan(values) & ~np.isnan(bases["centre"]) & ~bases["blank"]
    usable &= ~(np.abs(bases["lift"]) > 0.05 * bases["centre"].clip(0))  # `loss` knows no lift
    unit, place = np.where(usable, bases["unit"], 1.0), rng.random(len(values))
    with np.errstate(over="ignore"):
        miss = np.where(usable, values - bases["centre"] + bases["grain"] * (place - 0.5), 0) / unit
        doubt = np.minimum((bases["doubt"] + bases["least"]) / unit, 1e3)
    has_zero, has_mode = bases["zeros"], ~np.isnan(bases["mode"])
    chances = has_zero, has_mode, has_zero & (values == 0), values == bases["mode"]
    lead, growth = bases["lead"], bases["growth"]
    columns = miss.clip(-3e3, 3e3), doubt, lead, growth, place, *chances, weights * usable
    return np.stack(columns, dtype=np.float32)


def loss(outputs: Tensor, rows: Tensor, wanted: Tensor, stages: list[tuple[int, int]]) -> Tensor:
    """The knots' quantile loss, the likelihood of the chances, and that of the forks' paths."""
    miss, doubt, lead, growth, place, has_zero, has_mode, is_zero, is_mode, weight = wanted
    weights, others = torch.split(outputs, [MOVES, head.OUTPUTS - MOVES], dim=1)
    others = others.t().contiguous()
    median, knots = curve(weights, others, rows, lead, doubt)
    errors, levels = miss - median - knots, _LEVELS.to(miss.device)[:, None]
    pinball = _KNOT_WEIGHTS.to(miss.device) @ (errors * (levels - (errors < 0).float()))
    # Relative to the spread, so that easy steps count as much as hard ones. The logarithm has no
    # gradient, and is there so that a narrower spread shows as a lower loss.
    spread = (knots[head.SIDE + 2] - knots[head.SIDE - 2]).detach() / (4 * head.SPACING) + 0.05
    on_curve = 1 - is_zero - is_mode
    each = on_curve * (_softened(pinball / spread, 60.0) + spread.log())

    zero = torch.where(has_zero > 0, head.logit(others[head.ZERO - MOVES]), -30.0)
    mode = torch.where(has_mode > 0, head.logit(others[head.MODE - MOVES]), -30.0)
    odds = torch.log1p(zero.clamp(max=14).exp() + mode.clamp(max=14).exp())
    surprise = odds - is_zero * zero.clamp(max=14) - is_mode * mode.clamp(max=14)
    each = each + _softened(surprise, 10.0)
    total = torch.sum(each * weight)

    with torch.no_grad():
        passed = (errors[:-1] / knots.diff(dim=0)).clamp(0, 1).sum(0)
        below = ndtr((passed - head.SIDE) * head.SPACING)
        zero, mode = (zero - odds).exp().clamp(max=1), (mode - odds).exp()
        below = torch.where(is_zero > 0, zero * place, zero + (1 - zero) * below)
        deviates = ndtri(below.clamp(1e-3, 1 - 1e-3))
    log_memory = head.fraction(others[head.MEMORY - MOVES] + 2).log() * lead.clamp(min=1).rsqrt()
    shared = head.shared_part(others[head.SHARED - MOVES], growth)
    paths = torch.stack([log_memory, shared, deviates, weight * (mode < 0.3) * (1 - is_mode)])
    total = total + _PATH_WEIGHT * _paths_loss(_forks(paths, stages))
    return total / torch.sum(weight).clamp(min=1)


def curve(
    weights: Tensor, others: Tensor, rows: Tensor, lead: Tensor, doubt: Tensor
) -> tuple[Tensor, Tensor]:
    """Each step's median, and its (knots, steps) relative to that. `others` is (outputs, steps)."""
    moves = rows[:, :MOVES] / (1 - rows[:, :MOVES].abs() / SQUASH)
    median = others[head.OFFSET - MOVES] + head.MOVE_GAIN * (weights * moves).sum(1)
    growth = (head.fraction(others[head.GROWTH - MOVES]) - 0.5) * lead.clamp(min=1).log()
    log_scale = (others[head.SCALE - MOVES] + growth).clamp(
        -head.LOG_SCALE_LIMIT, head.LOG_SCALE_LIMIT
    )
    widths = head.width(others[head.WIDTHS - MOVES :]) * log_scale.exp() + head.LEAST_SCALE
    edges = pad(widths.cumsum(0), (0, 0, 1, 0))
    knots = head.SPACING * (edges - edges[head.SIDE])
    added = _DEVIATES.to(knots.device)[:, None] * doubt
    return median, knots.sign() * torch.sqrt(knots**2 + added**2 + 1e-12)


def _forks(columns: Tensor, stages: list[tuple[int, int]]) -> Tensor:
    """From (columns, rows) to (columns, lead, slots), with zeros after a fork has ended."""
    parts = torch.split(columns, [steps * slots for steps, slots in stages], dim=1)
    padded = [
        pad(part.reshape(-1, steps, slots), (0, stages[0][1] - slots))
        for part, (steps, slots) in zip(parts[1:], stages[1:], strict=True)
    ]
    return torch.cat(padded, dim=1)[:, :_PATH_STEPS].double()


def _paths_loss(forks: Tensor) -> Tensor:
    """How well two spreads of a fork's deviates are known: of their running sums and their changes.

    Totals need the first. Without the second, a random walk's paths would be far too jagged.
    """
    log_memory, shared, deviates, weight = forks
    counted, kept = (weight > 0).double(), log_memory.clamp(min=-3).cumsum(0).exp()
    shares = counted * shared
    carried = kept * (shares / kept).cumsum(0) - shares  # the covariance with the sum so far
    of_sums = _misfit((counted * deviates).cumsum(0), (counted + 2 * shares * carried).cumsum(0))
    of_changes = _misfit(
        deviates.diff(dim=0), 2 - 2 * shared[:-1] * (shared * log_memory.exp())[1:]
    )
    return (torch.sum(weight * of_sums) + torch.sum(weight[1:] * counted[:-1] * of_changes)).float()


def _misfit(values: Tensor, variances: Tensor) -> Tensor:
    """By the size of a value, not its square, since a rare break would widen every total."""
    variances = variances + 1e-3
    return 0.5 * variances.log() + values.abs() * (0.5 * math.pi / variances).sqrt()


def _softened(cost: Tensor, knee: float) -> Tensor:
    """Logarithmic beyond the knee, so that one absurd value cannot steer a whole batch."""
    return cost.clamp(max=knee) + knee * torch.log(cost.clamp(min=knee) / knee)
