# SPDX-License-Identifier: MIT
"""A scenario's runs as panels of one picture, drawn by gnuplot."""

import statistics
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from .simulator import Report, Runs, TimeSeries, flow

WIDTH, PANEL_HEIGHT = 900, 300
SAMPLES_IN_A_RATE = 5
"""The rate of a single sample mostly shows where frames begin and end."""
PERCENTILES = {"p50": "P50", "p90": "P90", "p99": "P99", "p999": "P99.9", "max": "all"}

type Curve = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    curves: dict[str, Curve]
    axes: str = "set xlabel 'virtual time, ms'; set yrange [0:*]"
    style: str = "lines"


def _over_time(course: TimeSeries, values: list[float], samples: int = 1) -> Curve:
    groups = batched(zip(course["time_us"][1:], values[1:], strict=True), samples, strict=False)
    return [(group[-1][0] / 1000, statistics.fmean(y for _, y in group)) for group in groups]


def _each_run(
    runs: Runs, pick: Callable[[TimeSeries], list[float]], samples: int = 1
) -> dict[str, Curve]:
    courses = {name: report["course"] for name, report in runs.items()}
    return {name: _over_time(course, pick(course), samples) for name, course in courses.items()}


def load(runs: Runs) -> Panel:
    curves = _each_run(runs, lambda course: course["watched_gbps"], SAMPLES_IN_A_RATE)
    return Panel("Sent by the watched ports", "Gbit/s", curves)


def queue(runs: Runs) -> Panel:
    curves = _each_run(runs, lambda course: course["queue_kib"])
    return Panel("Queued at the watched ports", "KiB", curves)


def pauses(runs: Runs) -> Panel:
    curves = _each_run(runs, lambda course: course["pauses"])
    return Panel("Pauses that the switches have sent", "frames", curves)


def flows(report: Report) -> Panel:
    course = report["course"]
    curves = {
        each["name"]: _over_time(course, rates, SAMPLES_IN_A_RATE)
        for each, rates in zip(report["flows"], course["flow_gbps"], strict=True)
    }
    return Panel(f"Delivered in run {report['run']}", "Gbit/s", curves)


def tails(runs: Runs, name: str) -> Panel:
    curves: dict[str, Curve] = {
        run: list(enumerate(times[key] for key in PERCENTILES))
        for run, report in runs.items()
        if (times := flow(report, name)["completion_us"])
    }
    ticks = ", ".join(f"'{label}' {nth}" for nth, label in enumerate(PERCENTILES.values()))
    axes = f"set xtics ({ticks}); set logscale y"
    return Panel(f"Completion times of flow {name}", "µs", curves, axes, "linespoints")


def everything(runs: Runs) -> list[Panel]:
    names = [each["name"] for each in next(iter(runs.values()))["flows"]]
    common = [load(runs), queue(runs), pauses(runs)]
    return [*common, *map(flows, runs.values()), *(tails(runs, name) for name in names)]


def _script(panel: Panel) -> list[str]:
    lines, curves = [], []
    for number, (name, curve) in enumerate(panel.curves.items()):
        lines += [f"$curve{number} << END", *(f"{x} {y}" for x, y in curve), "END"]
        # The simulator allows no quote in a name.
        curves += [f"$curve{number} with {panel.style} title '{name}'"]
    lines += ["reset; set grid; set key outside; set lmargin 11; set rmargin 24", panel.axes]
    if not any(y for curve in panel.curves.values() for _, y in curve):
        lines += ["unset logscale; set yrange [0:1]"]
    lines += [f"set title '{panel.title} (simulated)'; set ylabel '{panel.unit}'"]
    return [*lines, f"plot {', '.join(curves)}"]


def draw(panels: list[Panel], path: Path) -> None:
    panels = [panel for panel in panels if panel.curves]
    size = f"{WIDTH},{PANEL_HEIGHT * len(panels)}"
    script = [
        f"set terminal svg size {size} noenhanced background 'white'",
        f"set multiplot layout {len(panels)},1",
        *(line for panel in panels for line in _script(panel)),
        "unset multiplot",
    ]
    with path.open("w") as picture:
        subprocess.run(["gnuplot"], input="\n".join(script), text=True, stdout=picture, check=True)
