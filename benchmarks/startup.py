"""The command's time from start to exit with a warm compile cache and with none.

python -m benchmarks.startup [--repeats 9]
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benchmarks.race import markdown_table, race, spread, timed

TABLE = Path(__file__).parents[1] / "data" / "earth.csv"
IMPORTS = "import pandas, numba"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()

    # Without bytecode, every start would mostly measure Python's own compiler.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    tsbatch = Path(sysconfig.get_path("scripts"), "tsbatch")
    forecast = [tsbatch, "forecast", TABLE, "--horizon", "36", "-o"]
    baseline = f'python -c "{IMPORTS}"'
    with tempfile.TemporaryDirectory() as folder:
        forecast_command = [*forecast, Path(folder, "forecast.csv")]
        commands = {
            baseline: [sys.executable, "-c", IMPORTS],
            f"tsbatch forecast data/{TABLE.name}": forecast_command,
            "tsbatch --help": [tsbatch, "--help"],
        }
        run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
        for command in commands.values():  # fills the caches, and shows any error
            run(command)
        quietly = partial(run, stderr=subprocess.DEVNULL)
        times = race({name: partial(quietly, c) for name, c in commands.items()}, options.repeats)
        for name, command in (
            ("the first forecast", forecast_command),
            ("tsbatch compile", [tsbatch, "compile"]),
        ):
            with tempfile.TemporaryDirectory() as cache:
                cold = partial(quietly, command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
                print(f"With an empty cache, {name} takes {timed(cold)[0]:.0f} s.")

    rows = [
        [f"`{name}`", spread(taken), f"{median(taken) / median(times[baseline]):.2f}x"]
        for name, taken in times.items()
    ]
    print(f"pandas {version('pandas')}, numba {version('numba')}\n")
    print(markdown_table(["command", "seconds, median (range)", "against the imports"], rows))


if __name__ == "__main__":
    main()
