"""The weights that ship with the package. State files name them by fingerprint, so none may go."""

from pathlib import Path

WEIGHTS = {
    fingerprint: Path(__file__).with_name(f"bundled-{number}.safetensors")
    for number, fingerprint in enumerate(
        (
            "6b8263624fd396d8638f4e6553465d2eea170a4e4d1ebbe7804c0609d84e70c6",
            "9a87d42b2ec1df41e9aaec22225da661c2e1486698f6304b20443e3189476697",
        ),
        start=1,
    )
}
"""By fingerprint, oldest first. The last is the default model."""
