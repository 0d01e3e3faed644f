"""What a model's file records besides its weights."""

from dataclasses import dataclass
from typing import ClassVar

from tsbatch.errors import InputError
from tsbatch.model.graph.graph import Graph
from tsbatch.model.network import Network


@dataclass(frozen=True)
class Spec:
    """How a network meets a table. Each kind of model has a subclass, whose fields are saved.

    A fingerprint leaves out the fields that are at their default. So a field can be added, but
    changing a default would cut models off from their state files.
    """

    kind: ClassVar[str]

    @property
    def version(self) -> int:
        """With `kind`, this chooses the family that runs the model."""
        return 1

    @property
    def format(self) -> int:
        """The oldest format of model file that holds it."""
        return 1

    @property
    def name(self) -> str:
        return self.kind

    @property
    def columns(self) -> tuple[str, ...]:
        """The covariates that the model needs."""
        return getattr(self, "covariates", ())

    def check_graph(self, graph: Graph) -> None:
        """`check`, for a model in stages."""
        raise InputError(f"A {self.kind} model cannot have stages. Save it again.")

    def check(self, network: Network) -> None:
        """Raise an `InputError` if this does not fit the network."""
