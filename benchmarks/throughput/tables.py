"""The results as Markdown."""

from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.race import markdown_table, spread, three_digits
from benchmarks.throughput.peers import PADDED, PEERS
from benchmarks.throughput.results import Case, Entry
from benchmarks.throughput.search import USUAL_BATCH
from benchmarks.throughput.workloads import UNEVEN


def tables(cases: list[Case]) -> Iterator[str]:
    yield "Rates are million useful steps/s: the median, then the range. ~ is from a sample."
    for workload in dict.fromkeys(case.workload for case in cases):
        yield f"### {workload}"
        yield _against_peers([case for case in cases if case.workload == workload])
    for case in cases:
        if max(entry.rate for entry in case.peers if entry.heat_rate) > 1.1 * case.fastest.rate:
            yield (
                f"{case.model}, {case.workload}: a peer was faster on a sample than any in the "
                "final. Run this case again with `--thorough`."
            )
    if uneven := [case for case in cases if case.workload in UNEVEN]:
        ratios = [case.ratio_to(case.fastest) for case in uneven]
        yield (
            f"On uneven lengths tsbatch is {geometric_mean(ratios):.2f}x the fastest peer as a "
            f"geometric mean, and {min(ratios):.2f}x at the least."
        )
    yield "### Use of the machine"
    yield _use_of_machine([case for case in cases if case.one_thread_rates] or cases)
    yield "### Every peer at its best setting"
    yield _every_peer(cases)


def _against_peers(cases: list[Case]) -> str:
    header = ["model", "series", "tsbatch", "fastest peer", "its rate", "tsbatch is"]
    header += ["against padded PyTorch at its best", f"at batch {USUAL_BATCH}"]
    rows, ratios = [], []
    for case in cases:
        fastest, padded = case.fastest, case.best_of(PADDED.name)
        rivals = [fastest, padded, case.best_of(PADDED.name, min(USUAL_BATCH, case.series))]
        ratios.append([entry and case.ratio_to(entry) for entry in rivals])
        cells = [
            f"{_mark(entry)}{_times(case.ratio_to(entry))}" if entry else "" for entry in rivals
        ]
        cells[1] += f" (batch {padded.batch})" if padded else ""
        rates = [_rates(case.rates), fastest.setting, _rates(fastest.rates)]
        rows.append([case.model, f"{case.series:,}", *rates, *cells])
    means = [
        _times(geometric_mean(each)) if all(each) else "" for each in zip(*ratios, strict=True)
    ]
    return markdown_table(header, [*rows, ["geometric mean", "", "", "", "", *means]])


def _use_of_machine(cases: list[Case]) -> str:
    header = ["model", "workload", "FMA peak, GFLOP/s", "% of peak", "all threads against one"]
    rows = [
        [
            case.model,
            case.workload,
            spread([flops / 1e9 for flops in case.peak_flops]),
            spread([100 * share for share in case.shares_of_peak]),
            spread(case.gains_from_threads) if case.one_thread_rates else "",
        ]
        for case in cases
    ]
    return markdown_table(header, rows)


def _every_peer(cases: list[Case]) -> str:
    peers = [peer.name for peer in PEERS.values() if cases[0].best_of(peer.name)]
    rows = [
        [case.model, case.workload]
        + [_mark(entry) + three_digits(entry.rate / 1e6) for entry in map(case.best_of, peers)]
        for case in cases
    ]
    return markdown_table(["model", "workload", *peers], rows)


def _rates(rates: list[float]) -> str:
    return spread([rate / 1e6 for rate in rates])


def _times(ratio: float) -> str:
    return f"{three_digits(ratio)}x"


def _mark(entry: Entry) -> str:
    return "" if entry.rates else "~"
