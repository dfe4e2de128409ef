# SPDX-License-Identifier: MIT
"""Turns what a test printed, and how it ended, into results."""

import re
from dataclasses import dataclass
from enum import StrEnum

# Indented lines belong to nested tests, which their parent's result sums up.
PLAN = re.compile(r"1\.\.(?P<count>\d+)\s*(?:#\s*(?P<directive>.*))?")
RESULT = re.compile(r"(?P<verdict>ok|not ok) \d+\s*(?P<name>[^#]*?)\s*(?:#\s*(?P<directive>.*))?")
NOT_RUN = ("SKIP", "XFAIL", "TODO")

KSFT_SKIP = 4
TIMED_OUT = 124


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    name: str
    output: tuple[str, ...] = ()
    """What was printed since the result before."""


def _result(match: re.Match[str], output: list[str]) -> Result:
    name, directive = match["name"], match["directive"] or ""
    if match["verdict"] == "not ok":
        return Result(Verdict.FAILED, name, tuple(output))
    if directive.upper().startswith(NOT_RUN):
        return Result(Verdict.SKIPPED, f"{name}: {directive}")
    return Result(Verdict.PASSED, name)


def _test_error(results: list[Result], planned: int | None, status: int | None) -> str | None:
    """What is wrong with a test as a whole, beyond its failed cases."""
    verdicts = {result.verdict for result in results}
    if status is None:
        return "its rig died or hung"
    if status == TIMED_OUT:
        return "it ran out of time"
    if planned is None:
        return f"it printed no plan, and ended with status {status}"
    if planned != len(results):
        return f"it planned {planned} results, printed {len(results)}, and ended with {status}"
    if not results:
        return "it has no cases"
    if status == KSFT_SKIP and verdicts == {Verdict.SKIPPED}:
        return None
    if status != 0 and Verdict.FAILED not in verdicts:
        return f"it ended with status {status}"
    return None


def parse(lines: list[str], status: int | None) -> list[Result]:
    """`status` is None for a test that was not seen to end."""
    results: list[Result] = []
    output: list[str] = []
    planned = None
    for line in lines:
        if match := RESULT.fullmatch(line):
            results.append(_result(match, output))
            output = []
        elif planned is None and (match := PLAN.fullmatch(line)):
            planned = int(match["count"])
            if planned == 0 and (match["directive"] or "").upper().startswith(NOT_RUN):
                planned = 1
                results.append(Result(Verdict.SKIPPED, match["directive"]))
        else:
            output.append(line)
    if error := _test_error(results, planned, status):
        results.append(Result(Verdict.FAILED, error, tuple(output)))
    return results
