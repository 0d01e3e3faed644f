"""The recipe of the bundled model. It reads no data: every series is generated from the seed.

python models/bundled.py [-o tsbatch/model/bundled.safetensors]
"""

import argparse
import statistics
import time
from pathlib import Path

import torch

from tsbatch import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.series.features import FEATURES, VERSION
from tsbatch.training.generator.episodes import generated_episodes
from tsbatch.training.learner import Learner
from tsbatch.training.net import Net

SEED = 0
STEPS = 17_000
SLOTS = 128
RATE = 3e-3
REPORTS = 34


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("bundled.safetensors"))
    parser.add_argument("--steps", type=int, default=STEPS, help="fewer, for a trial")
    arguments = parser.parse_args()

    torch.set_num_threads(1)  # the order of a sum, and so the result, depends on the threads
    torch.set_flush_denormal(True)
    torch.manual_seed(SEED)
    net = Net(FEATURES, "lstm", units=64, layers=1)
    learner = Learner(net, generated_episodes(SEED), SLOTS, RATE)
    losses, began = [], time.monotonic()
    for step in range(arguments.steps):
        losses.append(learner.step(step / arguments.steps))
        if len(losses) * REPORTS >= arguments.steps:
            minutes = (time.monotonic() - began) / 60
            print(
                f"step {step + 1}: loss {statistics.fmean(losses):.3f}, {minutes:.1f} min",
                flush=True,
            )
            losses.clear()
    Model(net.to_network(), NativeSpec(VERSION)).save(arguments.output)


if __name__ == "__main__":
    main()
