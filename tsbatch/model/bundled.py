"""The weights that ship with the package. State files name them by fingerprint, so none may go."""

from pathlib import Path

WEIGHTS = {
    fingerprint: Path(__file__).with_name(f"bundled-{number}.safetensors")
    for number, fingerprint in enumerate(
        (
            "6b8263624fd396d8638f4e6553465d2eea170a4e4d1ebbe7804c0609d84e70c6",
            "280fba0aa79eefa416344d789035171e0380ce0af8be177442592eaf6153155a",
        ),
        start=1,
    )
}
"""By fingerprint, oldest first. The last is the default model."""
