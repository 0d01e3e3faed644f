"""Loading PyTorch's files without running anything that they name."""

import pickle
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

import safetensors.torch
import torch

from tsbatch.errors import InputError
from tsbatch.model.importers.conversion import (
    Unsupported,
    first_line,
    require_file,
    require_safe_loader,
)

# What training loops keep beside the weights: losses, the command line, folders.
_SKIPPED_TYPES = (
    "argparse.Namespace",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.scalar" for core in ("core", "_core")),
    *(f"numpy.{core}.multiarray._reconstruct" for core in ("core", "_core")),
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
)
_SAFE_SINCE = "2.10"  # CVE-2025-32434, CVE-2026-24747


class _StandIn:
    """Takes the place of an object, so that none of its own code is run. It keeps the fields."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


def load_weights(path: Path, skipped: Iterable[str] = _SKIPPED_TYPES) -> object:
    require_file(path)
    pickled = path.suffix.lower() != ".safetensors"
    if pickled:
        require_safe_loader(torch, _SAFE_SINCE)
    try:
        if not pickled:
            return safetensors.torch.load_file(path)
        classes = [(type(name.rpartition(".")[2], (_StandIn,), {}), name) for name in skipped]
        stand_ins = torch.serialization.safe_globals([*classes])
        with stand_ins, warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        culprit = re.search(r"GLOBAL ([\w.]+)", str(error))
        holds = f"a pickled {culprit[1]}" if culprit else "something other than PyTorch weights"
        raise InputError(
            f"{path} holds {holds}, and loading that could run code. Save the weights alone with "
            "torch.save(model.state_dict(), path), or use Model.from_torch(model) in Python."
        ) from error
    except Exception as error:
        if "TorchScript" in str(error):  # torch's own advice is to load it unsafely
            raise Unsupported("a TorchScript file", "save the module's state_dict") from error
        raise InputError(f"Cannot read {path} as PyTorch weights: {first_line(error)}.") from error


def load_with_stand_ins(path: Path) -> object:
    """With a stand-in of the same name for every class. None if the file cannot be read so."""
    require_file(path)
    require_safe_loader(torch, _SAFE_SINCE)
    try:
        return load_weights(path, torch.serialization.get_unsafe_globals_in_checkpoint(path))
    except Exception:
        return None
