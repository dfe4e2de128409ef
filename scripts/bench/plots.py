# SPDX-License-Identifier: MIT
"""Bandwidth and latency against message size, drawn by gnuplot."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from .jobs import BANDWIDTH_SIZES, BASELINES, CARD, LATENCY_SIZES, job_name
from .results import Results


@dataclass(frozen=True)
class Plot:
    name: str
    program: str
    sizes: tuple[int, ...]
    unit: str
    figures: dict[str, str]
    """Their labels, by key."""


PLOTS = [
    Plot("bandwidth", "ib_write_bw", BANDWIDTH_SIZES, "Mbit/s", {"value": ""}),
    Plot(
        "latency",
        "ib_read_lat",
        LATENCY_SIZES,
        "µs",
        {"value": "P50", "p99": "P99", "p99.9": "P99.9"},
    ),
]


def _draw(plot: Plot, results: Results, folder: Path) -> None:
    curves, data = [], []
    for colour, rig in enumerate((CARD, *BASELINES), start=1):
        for dashes, (figure, label) in enumerate(plot.figures.items(), start=1):
            points = [
                f"{size} {median}"
                for size in plot.sizes
                if (median := results.median(job_name(plot.program, size), rig, figure))
            ]
            if len(points) > 1:
                curves += [f"'-' with linespoints lc {colour} dt {dashes} title '{rig} {label}'"]
                data += [*points, "e"]
    if not curves:
        return
    script = [
        "set terminal svg size 800,480 noenhanced background 'white'",
        f"set output '{plot.name}.svg'",
        f"set title '{plot.program} between emulated guests'",
        f"set xlabel 'bytes in a message'; set ylabel '{plot.unit}'",
        "set logscale x 4; set logscale y; set grid; set key outside",
        f"plot {', '.join(curves)}",
        *data,
    ]
    subprocess.run(["gnuplot"], input="\n".join(script), text=True, cwd=folder, check=True)


def draw(results: Results, folder: Path) -> None:
    for plot in PLOTS:
        (folder / f"{plot.name}.svg").unlink(missing_ok=True)
        _draw(plot, results, folder)
