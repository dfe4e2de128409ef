# SPDX-License-Identifier: MIT
"""Runs scenic-simulator. The types follow qemu/simulator/src/report.rs."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

from rig.workspace import BUILD

PROGRAM = BUILD / "cargo/release/scenic-simulator"


class FlowReport(TypedDict):
    failed: int
    gbps: float
    jain: float | None
    longest_stall_us: float
    messages: int
    name: str
    unfinished: int
    completion_us: dict[str, float] | None


class TimeSeries(TypedDict):
    time_us: list[float]
    watched_gbps: list[float]
    queue_kib: list[float]
    pauses: list[float]
    flow_gbps: list[list[float]]


class Report(TypedDict):
    run: str
    cards: int
    load_percent: float
    queue_kib: dict[str, float]
    counts: dict[str, int]
    flows: list[FlowReport]
    course: TimeSeries
    processor_seconds: float


type Runs = dict[str, Report]
"""The runs of one scenario under one seed, by name."""


class SimulatorError(Exception):
    """The simulator has failed, and has said why."""


def _call(arguments: list[str]) -> tuple[str, float]:
    """Gives the output, and the processor time that it took."""
    with subprocess.Popen([PROGRAM, *arguments], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SimulatorError(f"the simulator ended with status {process.returncode}")
    return output, usage.ru_utime + usage.ru_stime


def simulate(file: Path, seeds: int, settings: list[str]) -> list[Runs]:
    """Does every run of the file under each seed from 1 on, on all processors."""
    common = [*(f"--set={setting}" for setting in settings), str(file)]
    names = _call(["--list", *common])[0].split()

    def run(name: str, seed: int) -> Report:
        output, seconds = _call(["--json", f"--run={name}", f"--seed={seed}", *common])
        report: Report = json.loads(output)
        report["processor_seconds"] = seconds
        return report

    pool = ThreadPoolExecutor(os.process_cpu_count())
    try:
        jobs = [{name: pool.submit(run, name, n + 1) for name in names} for n in range(seeds)]
        return [{name: job.result() for name, job in runs.items()} for runs in jobs]
    finally:
        pool.shutdown(cancel_futures=True)


def flow(report: Report, name: str) -> FlowReport:
    return {flow["name"]: flow for flow in report["flows"]}[name]


def throughput(report: Report) -> float:
    return sum(flow["gbps"] for flow in report["flows"])
