"""The weights that ship with the package. State files name them by fingerprint, so none may go."""

from pathlib import Path

NATIVE_V1 = "6b8263624fd396d8638f4e6553465d2eea170a4e4d1ebbe7804c0609d84e70c6"

WEIGHTS = {NATIVE_V1: Path(__file__).with_name("bundled-1.safetensors")}
"""By fingerprint, oldest first. The last is the default model."""
