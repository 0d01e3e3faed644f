"""The model files that a service was pointed at. A request names one, and never gives a path."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tsbatch.errors import InputError
from tsbatch.model.bundled import WEIGHTS
from tsbatch.model.model import Model, fingerprint_of, named_model

BUNDLED = "bundled"


class ModelFile(NamedTuple):
    model: Model
    checksum: str

    @staticmethod
    def read(path: Path | None) -> "ModelFile":
        model = named_model(path)
        file = path if path and path.exists() else WEIGHTS[fingerprint_of(model)]
        return ModelFile(model, hashlib.sha256(file.read_bytes()).hexdigest())


ModelFiles: TypeAlias = dict[str, ModelFile]
"""By name. The first is the default."""


def find_files(paths: Sequence[Path]) -> dict[str, Path | None]:
    """Each is named after its file. A folder's come in the order of their names."""
    files: dict[str, Path] = {}
    for path in paths:
        for file in _files_in(path):
            if files.setdefault(file.stem, file).resolve() != file.resolve():
                raise InputError(
                    f"{files[file.stem]} and {file} would both be named {file.stem!r}. Rename one."
                )
    return {**files} if paths else {BUNDLED: None}


def read_all(paths: Sequence[Path]) -> ModelFiles:
    for path in paths:
        if not _files_in(path):
            raise InputError(f"{path} holds no .safetensors file.")
    return {name: ModelFile.read(path) for name, path in find_files(paths).items()}


def _files_in(path: Path) -> list[Path]:
    return sorted(path.glob("[!.]*.safetensors")) if path.is_dir() else [path]
