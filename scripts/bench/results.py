# SPDX-License-Identifier: MIT
"""The figures of all rounds, and the table made of them."""

import json
import statistics
from collections import defaultdict

from .jobs import BASELINES, CARD, Figures, Job
from .text import columns, rounded


class Results:
    def __init__(self) -> None:
        self._runs: dict[str, dict[str, list[Figures]]] = defaultdict(lambda: defaultdict(list))

    def add(self, job: Job, rig: str, figures: Figures) -> None:
        self._runs[job.name][rig].append(figures)

    def values(self, name: str, rig: str, figure: str = "value") -> list[float]:
        return [run[figure] for run in self._runs.get(name, {}).get(rig, [])]

    def median(self, name: str, rig: str, figure: str = "value") -> float | None:
        values = self.values(name, rig, figure)
        return statistics.median(values) if values else None

    def advantage(self, job: Job) -> float | None:
        """How many times better the card is than the job's yardstick, if all have figures."""
        ours = self.median(job.name, CARD)
        baselines = [(job.name, rig) for rig in BASELINES if rig in job.rigs]
        rivals = [(job.yardstick, CARD)] if job.yardstick else baselines
        theirs = [median for name, rig in rivals if (median := self.median(name, rig))]
        if not ours or not rivals or len(theirs) < len(rivals):
            return None
        return min(theirs) / ours if job.less_is_better else ours / max(theirs)

    def _cell(self, job: Job, rig: str) -> str:
        if not (values := self.values(job.name, rig)):
            return "-"
        low, middle, high = min(values), statistics.median(values), max(values)
        return f"{rounded(middle)} ({rounded(low)}-{rounded(high)})"

    def _verdict(self, job: Job) -> str:
        ours, advantage = self.median(job.name, CARD), self.advantage(job)
        if job.bound is not None and ours is not None:
            met = ours <= job.bound if job.less_is_better else ours >= job.bound
            goal = f"{job.bound:g} or {'less' if job.less_is_better else 'more'}"
        elif job.target is not None and advantage is not None:
            met = advantage >= job.target
            goal = f"{job.target:g} times {job.yardstick or ''}".rstrip()
        else:
            return ""
        return f"{'met' if met else 'MISSED'}: {goal}"

    def _row(self, job: Job) -> list[str]:
        cells = [self._cell(job, rig) for rig in (CARD, *BASELINES)]
        advantage = self.advantage(job)
        ratio = "-" if advantage is None else rounded(advantage)
        return [job.name, job.unit, *cells, ratio, self._verdict(job)]

    def table(self, jobs: list[Job]) -> str:
        rows = [["median (range)", "unit", "card", *BASELINES, "times better", "target"]]
        rows += [self._row(job) for job in jobs]
        return columns(rows)

    def to_json(self, jobs: list[Job], machine: dict[str, str | int]) -> str:
        records = {
            job.name: {
                "unit": job.unit,
                "command": job.command,
                "mtu": job.mtu,
                "runs": self._runs[job.name],
                "times_better": self.advantage(job),
                "yardstick": job.yardstick or "the better baseline",
                "target": job.target,
                "bound": job.bound,
            }
            for job in jobs
        }
        return json.dumps({"machine": machine, "jobs": records}, indent=2, ensure_ascii=False)
