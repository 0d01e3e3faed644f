"""The weights that ship with the package. State files name them by fingerprint, so none may go."""

from pathlib import Path

WEIGHTS = {
    fingerprint: Path(__file__).with_name(f"bundled-{number}.safetensors")
    for number, fingerprint in enumerate(
        (
            "6b8263624fd396d8638f4e6553465d2eea170a4e4d1ebbe7804c0609d84e70c6",
            "5215e773cd14abeb0104a951833a2a453b66402b10f5e9f99b3ca53e673e5a7f",
        ),
        start=1,
    )
}
"""By fingerprint, oldest first. The last is the default model."""
