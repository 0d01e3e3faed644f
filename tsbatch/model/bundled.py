"""The weights that ship with the package. State files name them by fingerprint, so none may go."""

from pathlib import Path

_FOLDER = Path(__file__).parent

WEIGHTS = {
    "6b8263624fd396d8638f4e6553465d2eea170a4e4d1ebbe7804c0609d84e70c6": (
        _FOLDER / "bundled-1.safetensors"
    ),
}
"""By fingerprint, oldest first. The last is the default model."""
