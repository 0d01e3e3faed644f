"""The HTTP service at twice its capacity: its memory, and what becomes of each request.

    python -m benchmarks.http_soak [--minutes 10]

It fails unless every request gets 200 or 503, and memory ends within 5% of where it had settled.
Linux only.
"""

import argparse
import statistics
import sys
import threading
from collections import Counter

from benchmarks.http_load import TSBATCH, Client, Server, forecast_requests, running

PERIODS, SAMPLES_PER_PERIOD = 10, 20


def watch_memory(
    server: Server, seconds: float, samples: list[float], end: threading.Event
) -> None:
    while not end.wait(seconds):
        samples.append(server.memory() / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10)
    period = parser.parse_args().minutes * 60 / PERIODS

    statuses, memory, samples, end = Counter(), [], [], threading.Event()
    with running(*TSBATCH) as server, Client(server, forecast_requests()) as client:
        client.closed_loop(64, 1)
        load = 2 * client.closed_loop(64, min(period, 10)).rate
        print(f"Offering {load:,.0f} requests/s, twice what 64 connections held.")
        watch = server, period / SAMPLES_PER_PERIOD, samples, end
        threading.Thread(target=watch_memory, args=watch, daemon=True).start()
        for number in range(1, PERIODS + 1):
            result = client.open_loop(load, period)
            statuses += result.statuses
            memory.append(statistics.median(samples))
            samples.clear()
            print(
                f"{number * period:5.0f} s  {memory[-1]:5.0f} MB  answered {result.rate:6,.0f}/s  "
                f"refused {result.statuses[503] / period:6,.0f}/s  "
                f"p50 {result.milliseconds(50):5.0f} ms  p99 {result.milliseconds(99):5.0f} ms  "
                f"generator's lag {result.lag:.2f} s"
            )
        end.set()
    growth = statistics.mean(memory[-3:]) / statistics.mean(memory[1:4]) - 1
    print(f"Statuses: {dict(statuses)}. Memory changed by {growth:+.1%} after it had settled.")
    sys.exit(not (set(statuses) <= {200, 503} and growth < 0.05))


if __name__ == "__main__":
    main()
