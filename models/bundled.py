"""The recipe of the bundled model. It reads no data: every series is generated from a seed.

python models/bundled.py [-o FILE]
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from tsbatch import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.native_v1.features import FEATURES, VERSION
from tsbatch.training.batches import Episode
from tsbatch.training.generator.episodes import generated_episodes
from tsbatch.training.generator.hard_cases import with_hard_cases
from tsbatch.training.learner import Learner
from tsbatch.training.net import Net

SLOTS = 128
STEPS_PER_REPORT = 500


def first_stage(most_steps: int) -> Model:
    torch.manual_seed(0)
    net = Net(FEATURES, "lstm", units=64, layers=1)
    return learn(net, generated_episodes(seed=0), min(17_000, most_steps), rate=3e-3)


def second_stage(model: Model, most_steps: int) -> Model:
    net = Net.from_network(model._network, FEATURES)
    return learn(net, with_hard_cases(seed=1), min(3_500, most_steps), rate=7e-4)


def blend(first: Model, second: Model) -> Model:
    """Go most of the way from the first weights to the second, which overfit the hard cases."""
    nets = [Net.from_network(model._network, FEATURES) for model in (first, second)]
    with torch.no_grad():
        for ours, theirs in zip(*(net.parameters() for net in nets), strict=True):
            ours.lerp_(theirs, 0.8)
    return Model(nets[0].to_network(), NativeSpec(VERSION))


def learn(net: Net, episodes: Iterator[Episode], steps: int, rate: float) -> Model:
    torch.set_num_threads(1)  # the order of a sum, and so the result, depends on the threads
    torch.set_flush_denormal(True)
    learner = Learner(net, episodes, SLOTS, rate)
    losses, began = [], time.monotonic()
    for step in range(steps):
        losses.append(learner.step(step / steps))
        if len(losses) == STEPS_PER_REPORT:
            loss, minutes = statistics.fmean(losses), (time.monotonic() - began) / 60
            print(f"step {step + 1} of {steps}: loss {loss:.3f}, {minutes:.1f} min", flush=True)
            losses.clear()
    return Model(net.to_network(), NativeSpec(VERSION))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("bundled.safetensors"))
    parser.add_argument("--steps", type=int, default=10**9, help="at most, a stage; for a trial")
    arguments = parser.parse_args()
    first = first_stage(arguments.steps)
    blend(first, second_stage(first, arguments.steps)).save(arguments.output)


if __name__ == "__main__":
    main()
