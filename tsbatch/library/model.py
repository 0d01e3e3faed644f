"""`Model` as users get it, whose imports end with a check through `forecast`."""

from tsbatch.model.importers.example import Example, forecast_checks
from tsbatch.model.model import Model

__all__ = ["Model"]


def _check_forecast(example: Example) -> None:
    from tsbatch.library.import_check import check_forecast  # it loads pandas and the compiler

    check_forecast(example)


forecast_checks.append(_check_forecast)
