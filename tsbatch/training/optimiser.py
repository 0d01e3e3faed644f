"""SOAP (Vyas and others, 2024): Adam, run in the eigenbasis of each matrix's gradient covariance.

The features are strongly correlated, which slows plain Adam, and the matrices are so small that the
rotations cost little. torch has no such optimiser.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_STEPS_PER_BASIS = 40
_WEIGHT_DECAY = 0.02


class Soap:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._moments = [_Moments(parameter) for parameter in parameters]
        self._steps = 0

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the parameters' gradients."""
        self._steps += 1
        unbiased = rate * (1 - _MEMORY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        rebase = self._steps % _STEPS_PER_BASIS == 0 or self._steps in (1, 2, 4, 8, 16)
        for moments in self._moments:
            direction = moments.direction(rebase)
            moments.parameter.mul_(1 - rate * _WEIGHT_DECAY).sub_(direction, alpha=unbiased)


class _Moments:
    def __init__(self, parameter: Tensor) -> None:
        self.parameter = parameter
        self.mean = torch.zeros_like(parameter)
        self.square = torch.zeros_like(parameter)  # in the rotated basis
        sides = parameter.shape if parameter.ndim == 2 else ()
        self.covariances = [parameter.new_zeros(side, side) for side in sides]
        self.bases = [torch.eye(side, device=parameter.device) for side in sides]

    def direction(self, rebase: bool) -> Tensor:
        gradient = self.parameter.grad
        assert gradient is not None
        self.mean.lerp_(gradient, 1 - _MOMENTUM)
        if not self.bases:
            return self._adam(self.mean, gradient)
        if rebase:
            self._rebase()
        left, right = self.bases
        rotated = self._adam(left.T @ self.mean @ right, left.T @ gradient @ right)
        for covariance, side in zip(self.covariances, (gradient, gradient.T), strict=True):
            covariance.addmm_(side, side.T, beta=_MEMORY, alpha=1 - _MEMORY)
        return left @ rotated @ right.T

    def _adam(self, mean: Tensor, gradient: Tensor) -> Tensor:
        self.square.lerp_(gradient * gradient, 1 - _MEMORY)
        return mean / (self.square.sqrt() + 1e-9)

    def _rebase(self) -> None:
        bases = []
        for covariance in self.covariances:
            scaled = covariance.double() / (covariance.trace() + 1e-30)
            ridge = 1e-9 * torch.eye(len(scaled), device=scaled.device)
            bases.append(torch.linalg.eigh(scaled + ridge).eigenvectors.float())
        left, right = (new.T @ old for new, old in zip(bases, self.bases, strict=True))
        self.square = left**2 @ self.square @ (right**2).T  # rotate the variances too
        self.bases = bases
