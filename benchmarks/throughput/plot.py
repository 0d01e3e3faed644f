"""One picture: tsbatch's speed as a multiple of the fastest peer's, in every case."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.throughput.results import Case


def draw(cases: list[Case], path: Path) -> None:
    models = list(dict.fromkeys(case.model for case in cases))
    workloads = list(dict.fromkeys(case.workload for case in cases))
    size = max(6, 1 + 2 * len(workloads)), 1.4 + 0.3 * len(models)
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(1, len(workloads), sharex=True, sharey=True, squeeze=False)[0]
    for workload, panel in zip(workloads, panels, strict=True):
        chosen = [case for case in cases if case.workload == workload]
        ratios = [case.ratio_to(case.fastest) for case in chosen]
        colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
        bars = panel.barh([case.model for case in chosen], ratios, color=colours)
        backing = {"color": "white", "pad": 0}
        panel.bar_label(bars, fmt="{:.2f}x", padding=4, fontsize=9, bbox=backing)
        panel.axvline(1, color="black", linewidth=1, zorder=2)
        panel.set_title(workload, fontsize=11)
        panel.margins(x=0.35)
        panel.tick_params(left=False)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.suptitle("tsbatch's speed as a multiple of the fastest tuned peer's")
    figure.supxlabel("The line is the best of PyTorch, ONNX Runtime and OpenVINO.", fontsize=9)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
