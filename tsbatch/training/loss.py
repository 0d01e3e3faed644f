"""The loss: the native distribution again, on tensors so that it has a gradient."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from tsbatch.arrays import Float32s, Float64s, Records
from tsbatch.predictors.native_v1 import distribution as head
from tsbatch.predictors.native_v1.features import MOVES, SQUASH

_LEAST_WIDTH = 0.005
"""Every value stands for an interval at least this wide, in units of the expected error."""


def targets(values: Float64s, bases: Records, weights: Float64s) -> Float32s:
    """What `loss` needs to know of each step, in the step's own units."""
    usable = ~np.isnan(values) & ~np.isnan(bases["centre"]) & ~bases["blank"]
    unit = np.where(usable, bases["unit"], 1.0)
    with np.errstate(over="ignore"):
        miss = np.where(usable, values - bases["centre"], 0.0) / unit
        width = np.clip(bases["grain"] / unit, _LEAST_WIDTH, 1e3)
    is_zero = bases["unsigned"] & (values == 0)
    columns = miss.clip(-3e3, 3e3), width, bases["log_lead"], bases["zeros"], is_zero
    return np.stack([*columns, weights * usable], dtype=np.float32)


def loss(outputs: Tensor, rows: Tensor, wanted: Tensor) -> Tensor:
    """The likelihood of each value's interval, plus the median's error, which MASE measures."""
    _, _, log_lead, has_zeros, _, weight = wanted
    nll, error = likelihood(outputs, rows, wanted)
    absolute = (error.abs() * torch.exp(-0.25 * log_lead)) * (1 - has_zeros)
    each = _softened(nll, 20.0) + _softened(absolute, 10.0)
    return torch.sum(each * weight) / torch.sum(weight).clamp(min=1)


def likelihood(outputs: Tensor, rows: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Each step's negative log-likelihood, and the error of its median."""
    miss, width, log_lead, has_zeros, is_zero, _ = wanted
    weights, others = torch.split(outputs, [MOVES, head.OUTPUTS - MOVES], dim=1)
    offset, log_scale, growth, tail, skew, zero = others.t().contiguous()
    moves = rows[:, :MOVES] / (1 - rows[:, :MOVES].abs() / SQUASH)
    error = miss - offset - head.MOVE_GAIN * (weights * moves).sum(1)
    log_scale = log_scale.clamp(-head.LOG_SCALE_LIMIT, head.LOG_SCALE_LIMIT)
    log_scale = log_scale + head.bounded(growth - 1, head.GROWTH_RANGE) * log_lead
    tail, skew = head.bounded(tail, head.TAIL_RANGE), head.bounded(skew, head.SKEW_RANGE)

    edges = torch.stack([error.double() - width / 2, error.double() + width / 2])
    u = edges * (tail / (torch.exp(log_scale) + head.LEAST_SCALE)) + skew
    low, high = (torch.asinh(u * torch.rsqrt(1 - skew**2)) - torch.atanh(skew)) / tail
    # An interval is mirrored into the lower tail, where small chances keep their precision.
    near = torch.special.log_ndtr(torch.where(is_zero > 0, high, torch.minimum(high, -low)))
    far = torch.special.log_ndtr(torch.minimum(low, -high))
    in_interval = near + torch.log(-torch.expm1((far - near).clamp(max=-1e-12))) * (1 - is_zero)

    zero_logit = torch.where(has_zeros > 0, 2 * zero + head.ZERO_BIAS, -20.0)
    chance = in_interval.float() + logsigmoid(-zero_logit)
    chance = torch.where(is_zero > 0, torch.logaddexp(chance, logsigmoid(zero_logit)), chance)
    return torch.log(width) * (1 - is_zero) - chance, error


def _softened(cost: Tensor, knee: float) -> Tensor:
    """Logarithmic beyond the knee, so that one absurd value cannot steer a whole batch."""
    return cost.clamp(max=knee) + knee * torch.log(cost.clamp(min=knee) / knee)
