"""The recipe of the bundled model. It reads no data: every series is generated from a seed.

python models/bundled.py [-o FILE]
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import torch

from tsbatch import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.native_v2.columns import Columns
from tsbatch.predictors.native_v2.features import FEATURES, VERSION
from tsbatch.training.batches import Minibatch, Minibatches
from tsbatch.training.generator.hard_cases import with_hard_cases
from tsbatch.training.learner import Learner
from tsbatch.training.net import Net

STEPS, SLOTS, RATE = 52_000, 96, 2e-3
STEPS_PER_REPORT = 1000


def make_batches(queue: "multiprocessing.Queue[Minibatch]", steps: int) -> None:
    for batch in islice(Minibatches(with_hard_cases(seed=0), SLOTS, Columns()), steps):
        queue.put(batch)


def learn(batches: Iterator[Minibatch], steps: int) -> Model:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the order of a sum, and so the result, depends on the threads
    torch.set_flush_denormal(True)
    net = Net(FEATURES, "lstm", units=64, layers=1)
    learner = Learner(net, batches, SLOTS, RATE)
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
    parser.add_argument("--steps", type=int, default=STEPS, help="fewer make a quick trial")
    arguments = parser.parse_args()
    # Making the batches is a third of the work, so another process does it.
    queue: multiprocessing.Queue[Minibatch] = multiprocessing.Queue(16)
    maker = multiprocessing.Process(target=make_batches, args=(queue, arguments.steps), daemon=True)
    maker.start()
    batches = iter(partial(queue.get, timeout=600), None)  # the other process may have died
    learn(batches, arguments.steps).save(arguments.output)
    maker.join()


if __name__ == "__main__":
    main()
