# SPDX-License-Identifier: MIT
"""Following logs as they grow, and finding warnings in a kernel's."""

import re
import sys
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

WARNING = re.compile(
    r"\bWARNING:|\bBUG:|\bOops\b|kernel BUG at|Kernel panic|rust_kernel: panicked|UBSAN:"
    r"|Call Trace:|INFO: task .* blocked|rcu: INFO:|DMAR: .*fault|new suspected memory leaks"
    r"|unregister_netdevice: waiting|nobody cared|NETDEV WATCHDOG"
    r"|dma-debug disabled|DMA-API: debugging out of memory"
)
# With this a test announces one of the above that it provokes on purpose, until the next test.
EXPECTATION = re.compile(r"selftest(?: expects: (.*)|: )")
# virtiofs allocates while memory is reclaimed, and this is how it learns that there is none.
NO_RESERVE = r"WARNING: .* __alloc_pages_slowpath"
# The kernel prints a trace with these, which is no sign of a fault.
SHORTAGE = re.compile(rf"invoked oom-killer|{NO_RESERVE}")
TRACE = "Call Trace:"
# The victims of a cgroup's limit are its owner's business, and their line begins otherwise.
VICTIM = re.compile(r"\] Out of memory.*: Killed process \d+ \((.*)\) total-vm")
NO_VICTIM = re.compile(rf"System is deadlocked on memory|{NO_RESERVE}")
VIOLATION = re.compile(r"error: card \d+: violation: (.*)")
POWER_OFF = "sysrq: Power Off"
LINES_BEFORE = 15
LINES_SHOWN = 100
TAIL_LINES = 20


class Tail:
    """Copies what is new in a file to a stream."""

    def __init__(self, path: Path, destination: BinaryIO) -> None:
        path.touch()
        self._source = path.open("rb")
        self._destination = destination

    def copy(self) -> None:
        self._destination.write(self._source.read())
        self._destination.flush()


def _lines(path: Path) -> list[str]:
    return path.read_text(errors="replace").splitlines() if path.exists() else []


def _first_warning(lines: list[str]) -> int | None:
    expected, traces_due = None, 0
    for index, line in enumerate(lines):
        if announcement := EXPECTATION.search(line):
            expected = announcement[1]
        elif SHORTAGE.search(line):
            traces_due += 1
        elif traces_due and TRACE in line:
            traces_due -= 1
        elif (warning := WARNING.search(line)) and warning[0] != expected:
            return index
    return None


def has_warning(kernel_log: Path) -> bool:
    return _first_warning(_lines(kernel_log)) is not None


def memory_shortage(kernel_log: Path) -> str | None:
    """What the kernel did for want of memory, as the end of a sentence."""
    lines = _lines(kernel_log)
    if victims := dict.fromkeys(match[1] for match in map(VICTIM.search, lines) if match):
        return f"its kernel killed {', '.join(victims)}"
    return "its kernel had none left" if any(map(NO_VICTIM.search, lines)) else None


def first_violation(model_log: Path) -> str | None:
    """What a driver first made the model do that it never may."""
    matches = map(VIOLATION.search, _lines(model_log))
    return next((match[1] for match in matches if match), None)


def show(path: Path) -> None:
    """Prints the part of a log around its first warning, or else its end."""
    lines = _lines(path)
    warning = _first_warning(lines)
    if warning is None:
        lines = list(takewhile(lambda line: POWER_OFF not in line, lines))[-TAIL_LINES:]
    else:
        lines = lines[max(warning - LINES_BEFORE, 0) :][:LINES_SHOWN]
    if lines:
        print(f"--- {path.name}", *lines, sep="\n", file=sys.stderr)
