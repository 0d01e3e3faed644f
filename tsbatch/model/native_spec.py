"""What a native model's file records besides its weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NativeSpec:
    """A network that reads tsbatch's own features and gives a distribution for each step."""

    features: int = 1
    """The version of the features and the head that the weights were trained for."""
    covariates: tuple[str, ...] = ()
