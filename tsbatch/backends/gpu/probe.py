"""Whether there may be a GPU to use, found without torch, which takes seconds to import."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path

NO_TORCH = "torch is not installed. Install it with: pip install torch"
_DEVICE_FILES = Path("/dev/nvidiactl"), Path("/dev/dxg")


def why_no_gpu() -> str | None:
    """None means that only torch can tell. CUDA is not started, so a later fork is still safe."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    if not _has_driver():
        return "there is no NVIDIA GPU with a driver"
    if not is_installed("torch"):
        return NO_TORCH
    from importlib.metadata import distributions

    if any(torch.version.endswith("+cpu") for torch in distributions(name="torch")):
        return "the installed torch was built without CUDA"
    return None


def is_installed(package: str) -> bool:
    return find_spec(package) is not None


def _has_driver() -> bool:
    # A container can have the library without a device. The second path is WSL's.
    if sys.platform == "linux" and not any(map(Path.exists, _DEVICE_FILES)):
        return False
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
