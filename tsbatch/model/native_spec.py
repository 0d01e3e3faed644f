"""What a native model's file records besides its weights."""

from dataclasses import dataclass, field

from tsbatch.arrays import Float64s
from tsbatch.errors import InputError
from tsbatch.model.network import Network
from tsbatch.model.spec import Spec


@dataclass(frozen=True)
class NativeSpec(Spec):
    """A network that reads tsbatch's own features and gives a distribution for each step."""

    kind = "native"

    features: int = 1
    """The version of the features and the head that the weights were trained for."""
    covariates: tuple[str, ...] = ()
    covariate_means: tuple[float, ...] = ()
    covariate_scales: tuple[float, ...] = ()
    holidays: str | None = None
    """The region that it was trained with, and uses unless given another."""
    trained_until: dict[str, int] | None = field(default=None, compare=False)
    """For some of the series that it was trained on, a hash of the id and the last value's time."""

    @property
    def version(self) -> int:
        return self.features

    def check(self, network: Network) -> None:
        if not len(self.covariates) == len(self.covariate_means) == len(self.covariate_scales):
            raise InputError(
                "The model lacks a mean and a scale for each covariate. Train it again."
            )
        if not all(
            type(end) is int and abs(end) < 2**63 for end in (self.trained_until or {}).values()
        ):
            raise InputError("The model's training period is damaged. Train it again.")

    def standardise(self, covariates: Float64s) -> Float64s:
        """Covariates as the network was trained to read them."""
        if not self.covariates:
            return covariates
        return (covariates - self.covariate_means) / self.covariate_scales
