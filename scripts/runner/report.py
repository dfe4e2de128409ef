# SPDX-License-Identifier: MIT
"""A line for each test, the reasons for failures and skips, and the totals."""

import re
from collections import Counter
from pathlib import Path

from rig.workspace import BUILD, as_outside

from .ktap import Result, Verdict

OUTPUT_LINES = 150
# A file's name holds 255 bytes, and a test's includes its arguments.
MAX_LOG_NAME = 240


def _totals(counts: Counter[Verdict]) -> str:
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)


class Report:
    def __init__(self, logs: Path, verbose: bool) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self._logs = logs
        in_build = logs.absolute().is_relative_to(BUILD)
        self._where = as_outside(logs.absolute()) if in_build else logs
        self._verbose = verbose
        self._counts: Counter[Verdict] = Counter()
        self._failures: list[str] = []

    def progress(self, line: str) -> None:
        if self._verbose:
            print(line, flush=True)

    def add(self, name: str, results: list[Result], lines: list[str], seconds: float) -> None:
        file_name = re.sub(r"[^\w.]+", "-", name)[:MAX_LOG_NAME]
        (self._logs / f"{file_name}.log").write_text("".join(f"{line}\n" for line in lines))
        counts = Counter(result.verdict for result in results)
        self._counts += counts
        word = "FAIL" if counts[Verdict.FAILED] else "ok" if counts[Verdict.PASSED] else "skip"
        print(f"{word:4} {seconds:4.0f} s  {name}: {_totals(counts)}")
        for result in results:
            if result.verdict != Verdict.PASSED:
                print(f"    {result.verdict}: {result.name}")
            if result.verdict == Verdict.FAILED:
                self._failures.append(f"{name}: {result.name}")
                for line in result.output[-OUTPUT_LINES:]:
                    print(f"        {line}")
        print(end="", flush=True)

    def finish(self) -> bool:
        """Prints the totals as the last line, and returns whether the run was good."""
        if self._failures:
            print(f"\nThese failed; their logs are in {self._where}:", *self._failures, sep="\n  ")
        print(_totals(self._counts))
        return not self._failures and self._counts[Verdict.PASSED] > 0
