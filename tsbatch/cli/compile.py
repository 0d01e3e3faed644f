"""`tsbatch compile`"""

import time

from tsbatch.cli.flags import Quiet
from tsbatch.cli.terminal import say
from tsbatch.errors import InputError


def compile_all(quiet: Quiet = False) -> None:
    """Fill the compile cache for this kind of processor, so that no later run has to wait."""
    from tsbatch.cli.samples import SAMPLES
    from tsbatch.jit import cache_folder

    if (folder := cache_folder()) is None:
        raise InputError("There is no folder to keep the code in. Set NUMBA_CACHE_DIR to one.")
    began = time.monotonic()
    for number, (name, run) in enumerate(SAMPLES.items(), 1):
        if not quiet:
            say(f"Compiling {name} ({number} of {len(SAMPLES)})")
        run()
    if not quiet:
        say(f"Done in {time.monotonic() - began:.0f} s. The code is cached under {folder}.")
