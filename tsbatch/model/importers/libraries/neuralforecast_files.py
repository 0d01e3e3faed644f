"""Finding a neuralforecast model's settings and weights, in an object or a saved folder."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import safetensors
import safetensors.numpy

from tsbatch.errors import InputError, Notices
from tsbatch.model.importers.libraries.parts import class_of

Item = TypeVar("Item")


@dataclass(frozen=True)
class Saved:
    kind: str
    settings: Mapping[str, Any]
    loss: str
    """Its class, or for a DistributionLoss its distribution."""
    weights: Mapping[str, Any]
    around: Mapping[str, Any]
    """The settings of the `NeuralForecast` that holds it."""
    own_window: int = 0
    """An object's, which its settings do not always show."""
    quantile: float | None = None
    """The one that its loss asks for, as QuantileLoss does."""

    @property
    def is_recurrent(self) -> bool:
        return self.kind == "DeepAR" or bool(self.settings.get("recurrent"))

    @property
    def window(self) -> int:
        """A recurrent model reads one step more than it was asked to."""
        if self.own_window:
            return self.own_window
        settings = self.settings
        trained = int(settings["input_size"] if settings["input_size"] > 0 else 3 * settings["h"])
        if not self.is_recurrent:
            return trained
        asked = int(settings["inference_input_size"] or 0)
        is_default = self.kind == "DeepAR" and asked == trained + 1  # saved with that step added
        return (trained if asked < 1 or is_default else asked) + 1


def find(source: Any, name: str | None, notices: Notices) -> Saved:
    if isinstance(source, str | os.PathLike):
        return _in_folder(Path(source), name)
    if type(source).__name__ == "NeuralForecast":
        if not source._fitted:
            raise InputError("The NeuralForecast has not been fitted.")
        return _of_model(_chosen([(repr(own), own) for own in source.models], name), vars(source))
    if not hasattr(source, "loss"):
        raise InputError(
            "from_neuralforecast takes a NeuralForecast, one of its models or a folder, not "
            f"{type(source).__name__}."
        )
    notices.warn(
        "A model alone does not show local_scaler_type, and the one that was given to "
        "NeuralForecast stays untrained, as that trains a copy. Give the NeuralForecast instead."
    )
    return _of_model(source, {})


def is_saved_model(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return "nf_format" in (file.metadata() or {})
    except (OSError, safetensors.SafetensorError):
        return False


def _of_model(model: Any, around: Mapping[str, Any]) -> Saved:
    model = model.model if type(model).__name__.startswith("Auto") else model
    kind, loss = (class_of(own, "neuralforecast") for own in (model, model.loss))
    loss = model.loss.distribution if loss == "DistributionLoss" else loss
    window = model.inference_input_size if model.RECURRENT else model.input_size
    quantile = getattr(model.loss, "q", None)
    return Saved(kind, model.hparams, loss, model.state_dict(), around, window, quantile)


def _in_folder(path: Path, name: str | None) -> Saved:
    """The path may also be one model's file in its folder."""
    folder = path.parent if path.is_file() else path
    if not (folder / "configuration.json").is_file():
        raise InputError(
            f"There is no configuration.json in {folder}. Give the folder that NeuralForecast.save "
            "writes. Versions before 3.3 wrote pickles, which are never read: save it again."
        )
    around = json.loads((folder / "configuration.json").read_bytes())["configuration"]
    if not path.is_file():
        files = [(own.stem.rpartition("_")[0], own) for own in folder.glob("*_[0-9]*.safetensors")]
        files.sort(key=lambda own: (own[0], len(own[1].name), own[1]))  # LSTM_2 before LSTM_10
        path = _chosen(files, name)
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    settings, weights = json.loads(metadata["hyper_parameters"]), safetensors.numpy.load_file(path)
    loss, arguments = settings["loss"]["cls"], settings["loss"]["args"]
    loss = arguments["distribution"] if loss == "DistributionLoss" else loss
    kind, quantile = metadata["model_class"], arguments.get("q")
    return Saved(kind, settings, loss, weights, around, quantile=quantile)


def _chosen(models: list[tuple[str, Item]], name: str | None) -> Item:
    """As in the library's columns, a second LSTM is LSTM1."""
    named = {}
    for at, (own, model) in enumerate(models):
        named[f"{own}{[each for each, _ in models[:at]].count(own) or ''}"] = model
    if name is None and len(named) == 1:
        return models[0][1]
    if name not in named:
        raise InputError(
            f"Choose a model with name (--name): {', '.join(named) or 'none is there'}."
        )
    return named[name]
