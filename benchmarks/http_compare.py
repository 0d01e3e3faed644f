"""The HTTP service beside LitServe and an echo route, and its three modes under rising load.

    python -m benchmarks.http_compare [--seconds 5] [--plot docs/latency.png]

Each request forecasts one series. The servers and the load generator share the machine, and the
servers take turns. LitServe is given the best of a few settings. It takes about five minutes.
"""

import argparse
import signal
import statistics
from contextlib import ExitStack
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from benchmarks.http_load import TSBATCH, Client, LoadResult, forecast_requests, running
from tsbatch.backends.threads import usable_cores

CONNECTIONS, ROUNDS = 64, 13
SHARES_OF_CAPACITY = 0.05, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9
COLOURS = {"static": "#d1495b", "dynamic": "#e09f3e", "continuous": "#00798c"}


def best_litserve(requests: list[bytes], seconds: float) -> tuple[str, ...]:
    rates = {}
    for batch, workers in dict.fromkeys([(16, 1), (64, 1), (16, usable_cores())]):
        command = "benchmarks.http_litserve", f"--batch={batch}", f"--workers={workers}"
        with running(*command) as server, Client(server, requests) as client:
            client.closed_loop(CONNECTIONS, 1)
            rates[command] = client.closed_loop(CONNECTIONS, seconds / 2).rate
        print(f"  LitServe {' '.join(command[1:])}: {rates[command]:,.0f} requests/s")
    return max(rates, key=rates.__getitem__)


def compare(requests: list[bytes], seconds: float) -> float:
    """Returns tsbatch's requests a second."""
    commands = {
        "LitServe": best_litserve(requests, seconds),
        "echo": ("benchmarks.http_echo",),
        "tsbatch": TSBATCH,
    }
    rates, latencies = {name: [] for name in commands}, {name: [] for name in commands}
    with ExitStack() as stack:
        servers = {}
        for name, command in commands.items():
            servers[name] = stack.enter_context(running(*command))
            servers[name].signal(signal.SIGSTOP)  # LitServe polls while idle
        # Many short turns, since a shared machine's speed changes within seconds.
        for name, server in list(servers.items()) * ROUNDS:
            server.signal(signal.SIGCONT)
            with Client(server, requests) as client:
                client.closed_loop(CONNECTIONS, seconds / 15)
                rates[name].append(client.closed_loop(CONNECTIONS, seconds / 4).rate)
                latencies[name].append(client.closed_loop(1, seconds / 10).milliseconds(50))
            server.signal(signal.SIGSTOP)
    rate, lone = {}, {}
    for name in commands:
        rate[name], lone[name] = map(statistics.median, (rates[name], latencies[name]))
        spread = f"({min(rates[name]):,.0f} to {max(rates[name]):,.0f})"
        print(f"{name:9} {rate[name]:7,.0f} requests/s {spread:20} alone {lone[name]:.2f} ms")
    print(f"tsbatch holds {rate['tsbatch'] / rate['LitServe']:.1f}x the rate of LitServe,")
    print(f"and {rate['tsbatch'] / rate['echo']:.0%} of the echo route's.")
    print(f"A lone request takes {lone['tsbatch'] / lone['echo']:.1f}x as long as an echo.")
    return rate["tsbatch"]


def sweep(requests: list[bytes], loads: list[float], seconds: float) -> dict[str, list[LoadResult]]:
    results = {mode: [] for mode in COLOURS}
    with ExitStack() as stack:
        servers = {mode: stack.enter_context(running(*TSBATCH, "--mode", mode)) for mode in COLOURS}
        print("\noffered/s  " + "".join(f"{mode + ' p50, p99 ms':>28}" for mode in COLOURS))
        for load in loads:
            for mode, server in servers.items():
                with Client(server, requests) as client:
                    client.open_loop(load, seconds / 10)
                    results[mode].append(client.open_loop(load, seconds))
            print(f"{load:9,.0f}  " + "".join(_cell(own[-1]) for own in results.values()))
    medians = [[result.milliseconds(50) for result in own] for own in results.values()]
    wins = sum(continuous < min(others) for *others, continuous in zip(*medians, strict=True))
    print(f"Continuous has the lowest median at {wins} of {len(loads)} loads.")
    return results


def _cell(result: LoadResult) -> str:
    refused = result.statuses.total() - result.statuses[200]
    note = f"({refused} refused) " if refused else ""
    return f"{note}{result.milliseconds(50):7.1f} {result.milliseconds(99):7.1f}".rjust(28)


def draw(loads: list[float], results: dict[str, list[LoadResult]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, percentile in zip(panels, (50, 99), strict=True):
        for mode, own in results.items():
            latencies = [result.milliseconds(percentile) for result in own]
            axes.plot(loads, latencies, "o-", color=COLOURS[mode], label=mode, markersize=4)
        axes.set(title=f"p{percentile}", xlabel="offered requests a second", yscale="log", xlim=0)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("latency in ms")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=5, help="for each measurement")
    parser.add_argument("--plot", type=Path, default=Path("docs/latency.png"))
    options = parser.parse_args()

    requests = forecast_requests()
    print(f"{CONNECTIONS} connections, {usable_cores()} cores, medians of {ROUNDS} rounds")
    capacity = compare(requests, options.seconds)
    loads = [round(share * capacity) for share in SHARES_OF_CAPACITY]
    draw(loads, sweep(requests, loads, options.seconds), options.plot)


if __name__ == "__main__":
    main()
