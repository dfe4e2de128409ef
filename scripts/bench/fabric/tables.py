# SPDX-License-Identifier: MIT
"""A scenario's figures for the terminal."""

import statistics
from collections.abc import Callable, Iterable

from ..text import columns, rounded
from .simulator import FlowReport, Report, Runs, flow
from .targets import Verdict

RUN_COLUMNS: dict[str, Callable[[Report], float]] = {
    "load %": lambda report: report["load_percent"],
    "queue KiB": lambda report: report["queue_kib"]["mean"],
    "deviation": lambda report: report["queue_kib"]["deviation"],
    "pauses": lambda report: report["counts"]["pauses"],
    "CNPs": lambda report: report["counts"]["cnps"],
    "drops": lambda report: report["counts"]["drops"],
    "resent": lambda report: report["counts"]["retransmissions"],
    "packets": lambda report: report["counts"]["packets"],
    "processor s": lambda report: report["processor_seconds"],
}
FLOW_COLUMNS: dict[str, Callable[[FlowReport], float | None]] = {
    "Gbit/s": lambda flow: flow["gbps"],
    "Jain": lambda flow: flow["jain"],
    "messages": lambda flow: flow["messages"],
    "P50 µs": lambda flow: (flow["completion_us"] or {}).get("p50"),
    "P99.9 µs": lambda flow: (flow["completion_us"] or {}).get("p999"),
    "stall µs": lambda flow: flow["longest_stall_us"],
    "failed QPs": lambda flow: flow["failed"],
}


def _median(values: Iterable[float | None]) -> str:
    known = [value for value in values if value is not None]
    return rounded(statistics.median(known)) if known else "-"


def runs(seeds: list[Runs]) -> str:
    rows = [["run", *RUN_COLUMNS]]
    for name in seeds[0]:
        reports = [each[name] for each in seeds]
        rows += [[name, *(_median(map(pick, reports)) for pick in RUN_COLUMNS.values())]]
    return columns(rows)


def flows(seeds: list[Runs]) -> str:
    rows = [["run", "flow", *FLOW_COLUMNS]]
    for run, report in seeds[0].items():
        for name in (each["name"] for each in report["flows"]):
            reports = [flow(each[run], name) for each in seeds]
            rows += [[run, name, *(_median(map(pick, reports)) for pick in FLOW_COLUMNS.values())]]
    return columns(rows)


def verdicts(results: list[Verdict]) -> str:
    rows = [["figure", "median (range)", "target"]]
    for verdict in results:
        low, high = (rounded(bound(verdict.values)) for bound in (min, max))
        figure = low if low == high else f"{_median(verdict.values)} ({low}-{high})"
        outcome = f"{'met' if verdict.met else 'MISSED'}: {verdict.target}"
        rows += [[verdict.name, figure, outcome if verdict.target else ""]]
    return columns(rows)
