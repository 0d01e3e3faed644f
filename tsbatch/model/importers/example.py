"""What an import's check through `forecast` is given. Every use of `tsbatch.Model` loads this."""

from collections.abc import Callable
from typing import NamedTuple

from tsbatch.arrays import Float32s, Float64s
from tsbatch.model.graph.graph import Graph
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.network import Network


class Example(NamedTuple):
    """A model that forecasts, and what it must give for one series before any scaling."""

    network: Network
    spec: ImportedSpec
    graph: Graph | None
    inputs: Float32s
    """(steps, inputs)"""
    head: Float64s
    """(steps ahead, columns)"""


forecast_checks: list[Callable[[Example], None]] = []
"""Forecasting is built on this package, so `library/model.py` supplies the check that uses it."""
