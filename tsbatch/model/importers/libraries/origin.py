"""Recognising the weights of a forecasting library's model.

Such a library scales, shifts and feeds back around its layers, so the layers alone would run
without an error and give other forecasts.
"""

from collections.abc import Mapping
from typing import Any

from tsbatch.errors import Notices
from tsbatch.model.importers.conversion import Unsupported

_DARTS_MODULES = {"train_criterion", "val_criterion", "train_metrics", "val_metrics"}
_DARTS_LAYERS = ({"rnn", "V"}, {"rnn", "fc.0"})
_REASON = (
    "that library does more than run the layers, so their forecasts differ from its own. Give {}, "
    "or use Model.from_{}. If the layers alone are what you want, list them in --layers"
)
_DARTS = _REASON.format("the .pt.ckpt file that model.save writes", "darts")
_NEURALFORECAST = _REASON.format("the folder that NeuralForecast.save writes", "neuralforecast")
_GLUONTS = _REASON.format("the folder that predictor.serialize writes", "gluonts")


def check_origin(state_dict: Mapping[Any, object], notices: Notices) -> None:
    layers = {str(key).rpartition(".")[0] for key in state_dict}
    # PyTorch lists every module here, with or without weights. Other containers lose the list.
    modules = getattr(state_dict, "_metadata", None)
    if "hist_encoder" in layers:
        raise Unsupported("the weights of a neuralforecast model", _NEURALFORECAST)
    if any(name.endswith("param_proj.proj.0") for name in layers):
        raise Unsupported("the weights of a GluonTS model", _GLUONTS)
    if isinstance(modules, Mapping):
        if modules.keys() >= _DARTS_MODULES:
            raise Unsupported("the weights of a darts model", _DARTS)
    elif layers in _DARTS_LAYERS:  # a user's own network may well have these names too
        notices.warn(f"These may be the weights of a darts model. If so, {_DARTS}.")
