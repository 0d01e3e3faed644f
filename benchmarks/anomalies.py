"""Alarms on labelled machines and on clean series, and what joint scoring costs.

    python -m benchmarks.anomalies --data FOLDER [--only nab machines clean cost]

models/bundled.md lists the files that FOLDER must hold. Everything has its default settings.
"""

import argparse
import json
import runpy
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import find_objects, label

import tsbatch
from benchmarks.race import markdown_table, race, spread

MACHINES = {"SMD": "machine-*.csv.gz", "ASD": "omi-*.csv.gz"}
NEAR = 5  # steps from an incident within which an alarm counts for it
WIDEST_BUFFER, THRESHOLDS = 100, 250


def spans(flags: np.ndarray) -> list[slice]:
    return [span for (span,) in find_objects(label(flags)[0])]


def vus_pr(labels: np.ndarray, scores: np.ndarray) -> float:
    """The area under precision and recall, averaged over buffers (Paparrizos et al., 2022).

    Labels fade out over a buffer's width, and recall counts only the incidents that were hit.
    """
    ranks = np.linspace(0, len(scores) - 1, THRESHOLDS).astype(int)
    above = (scores >= np.sort(scores)[::-1][ranks, None]).astype(np.float32)
    steps, inside, areas = np.arange(len(labels)), above @ labels, []
    gaps = np.array([np.maximum(own.start - steps, steps - own.stop + 1) for own in spans(labels)])
    for width in range(WIDEST_BUFFER + 1):
        is_near = (gaps > 0) & (gaps <= width // 2)
        fading = np.zeros(gaps.shape)
        fading[is_near] = np.sqrt(1 - gaps[is_near] / width)
        credit = np.minimum(labels + fading.sum(axis=0), 1).astype(np.float32)
        hits = above @ credit
        seen = np.mean([above[:, own].any(axis=1) for own in spans(credit > 0)], axis=0)
        recall = seen * np.minimum(hits / (labels.sum() + 0.5 * (hits - inside)), 1)
        areas.append(np.diff(recall, prepend=0) @ (hits / above.sum(axis=1)))
    return float(np.mean(areas))


def nab(options: argparse.Namespace) -> None:
    scorer = options.nab_scorer or options.data.parent / "nab_score.py"
    standard_score = runpy.run_path(str(scorer))["standard_score"]
    folder = options.data / "nab"
    windows = json.loads((folder / "windows.json").read_text())
    frames = {name: pd.read_csv(folder / name, parse_dates=["timestamp"]) for name in windows}
    scored = {name: tsbatch.score(frame) for name, frame in frames.items()}
    for column in "anomaly_score", "anomaly":
        files = [(frames[name].timestamp, scored[name][column], windows[name]) for name in frames]
        print(f"NAB's standard score of {column}: {standard_score(files):.1f}")


def machines(options: argparse.Namespace) -> None:
    folder, rows = options.data / "servers", []
    causes = json.loads((folder / "causes.json").read_text())
    for name, pattern in MACHINES.items():
        volumes, found, are_true, named = [], [], [], []
        for path in sorted(folder.glob(pattern)):
            table = pd.read_csv(path, parse_dates=["ds"])
            is_judged, metrics = table.label.notna(), table.drop(columns="label")
            scores = tsbatch.score(metrics, joint=True)[is_judged].reset_index()
            labels, alarms = table.label[is_judged].to_numpy(np.float32), scores.anomaly.to_numpy()
            volumes.append(vus_pr(labels, scores.severity.to_numpy()))
            reach = [slice(max(own.start - NEAR, 0), own.stop + NEAR) for own in spans(labels)]
            found += [alarms[own].any() for own in reach]
            are_true += [any(a.start <= at < a.stop for a in reach) for at in alarms.nonzero()[0]]
            history, later = (metrics[own].drop(columns="ds") for own in (~is_judged, is_judged))
            z = ((later - history.mean()).abs() / (history.std() + 1e-9)).reset_index(drop=True)
            named += [_blamed(each, scores, z) for each in causes.get(path.name.split(".")[0], [])]
        shares = np.mean(found), np.mean(are_true), *np.mean(named, axis=0)
        rows.append([name, f"{np.mean(volumes):.2f}", *(f"{share:.0%}" for share in shares)])
    header = ["", "VUS-PR", "recall", "precision", "blame", "z-score", "at the peak", "z-score"]
    print(markdown_table(header, rows))


def _blamed(cause: dict, scores: pd.DataFrame, z: pd.DataFrame) -> list[float]:
    """The share of three names that are causes: over an incident's rows, and at its worst one."""
    rows, true = scores.loc[cause["first"] : cause["last"]], set(cause["metrics"])
    ours = rows.blame.str.split(",")
    plain = z.loc[rows.index].apply(lambda row: row.nlargest(3).index.tolist(), axis=1)
    shares = [
        each.map(lambda own: len(true & {*own}) / min(len(true), 3)) for each in (ours, plain)
    ]
    return [*(each.mean() for each in shares), *(each[rows.severity.idxmax()] for each in shares)]


def clean(_: argparse.Namespace) -> None:
    rng, times = np.random.default_rng(100), pd.date_range("2026-03-04", periods=3000, freq="h")
    size, daily = (len(times), 200), np.sin(np.arange(len(times)) * np.pi / 12)[:, None]
    weekly = np.where(times.day_of_week < 5, 1, 0.65)[:, None]
    kinds = {
        "Gaussian": rng.normal(size=size),
        "days and weekends": rng.normal((100 + 30 * daily) * weekly, 2, size),
        "counts": rng.poisson(10 + 9 * daily, size),
        "rare events": rng.poisson(0.05, size),
        "random walk": rng.normal(size=size).cumsum(axis=0),
        "Student's t, 3 degrees": rng.standard_t(3, size),
        "log-normal": rng.lognormal(size=size),
    }
    rows = []
    for name, values in kinds.items():
        table = pd.DataFrame(values.astype(float), times)
        alone = tsbatch.score(table).anomaly.mean()
        sets = (table.iloc[:, first : first + 10] for first in range(0, size[1], 10))
        joint = np.mean([tsbatch.score(each, joint=True).anomaly.mean() for each in sets])
        rows.append([name, f"{5000 * alone:.2f}", f"{5000 * joint:.2f}"])
    print(markdown_table(["alarms in 5,000 rows", "one series", "ten jointly"], rows))


def cost(options: argparse.Namespace) -> None:
    path = min((options.data / "servers").glob(MACHINES["SMD"]))
    table = pd.read_csv(path, parse_dates=["ds"]).drop(columns="label")
    calls = {joint: partial(tsbatch.score, table, joint=joint) for joint in (False, True)}
    times = race(calls, rounds=5)
    ratios = spread(np.divide(times[True], times[False]))
    print(f"Scoring {table.shape[1] - 1} columns jointly takes {ratios} times as long as apart.")


def main() -> None:
    parts = {part.__name__: part for part in (nab, machines, clean, cost)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument(
        "--nab-scorer", type=Path, help="defines standard_score(files); FOLDER/../nab_score.py"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", tsbatch.InputWarning)  # the files' known gaps and repeats
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
