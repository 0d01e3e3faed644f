"""The weights that ship with the package. State files name them by fingerprint, so none may go."""

from pathlib import Path

WEIGHTS = {
    fingerprint: Path(__file__).with_name(f"bundled-{number}.safetensors")
    for number, fingerprint in enumerate(
        (
            "6b8263624fd396d8638f4e6553465d2eea170a4e4d1ebbe7804c0609d84e70c6",
            "939b32c7eb267027cf6188e41622a78642e47b0529f465eb9c83b216d864b1c1",
        ),
        start=1,
    )
}
"""By fingerprint, oldest first. The last is the default model."""
