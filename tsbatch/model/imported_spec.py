"""What an imported model's file records besides its weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ImportedSpec:
    """A user's own network, run exactly as it was trained."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
