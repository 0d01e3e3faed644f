"""Forecast and score many time series with LSTM and GRU models.

Only the names in `__all__`, and `__version__`, are public. The subpackages may change in any
release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tsbatch.errors import InputError, InputWarning

if TYPE_CHECKING:
    from tsbatch.engine.engine import Engine
    from tsbatch.library.functions import backtest, forecast, incidents, run, score
    from tsbatch.library.model import Model
    from tsbatch.library.results import evaluate, plot
    from tsbatch.library.streams import Streams
    from tsbatch.training.train import train

    __version__: str

__all__ = [
    "Engine",
    "InputError",
    "InputWarning",
    "Model",
    "Streams",
    "backtest",
    "evaluate",
    "forecast",
    "incidents",
    "plot",
    "run",
    "score",
    "train",
]

# Loaded on first use, so that `tsbatch --help` waits for neither pandas nor Numba.
_HOMES = {
    "Engine": "tsbatch.engine.engine",
    "Model": "tsbatch.library.model",
    "Streams": "tsbatch.library.streams",
    "backtest": "tsbatch.library.functions",
    "evaluate": "tsbatch.library.results",
    "forecast": "tsbatch.library.functions",
    "incidents": "tsbatch.library.functions",
    "plot": "tsbatch.library.results",
    "run": "tsbatch.library.functions",
    "score": "tsbatch.library.functions",
    "train": "tsbatch.training.train",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("tsbatch")
        if name not in _HOMES:
            raise AttributeError(f"module 'tsbatch' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
