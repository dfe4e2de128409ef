# SPDX-License-Identifier: MIT
"""Runs the tests of one place in turn. In a guest they share a boot for as long as it lasts."""

import os
import select
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator

from rig.session import BOOT_SECONDS, POWER_OFF_SECONDS
from rig.workspace import CHECKOUT

from . import ktap
from .ktap import Result, Verdict
from .manifest import HOST, Test
from .report import Report

BEGIN = "@@ begin"
END = "@@ end "
GRACE_SECONDS = 30

# Each test gets a session, so that what it leaves running can be found and ended. After a missed
# deadline nothing is known about the rig's state, so the remaining tests get a new one.
PROLOGUE = f"""
run() {{
    [[ -z ${{RIG:-}} ]] || echo "selftest: $1" >/dev/kmsg
    echo '{BEGIN}'
    setsid timeout --kill-after 10 "${{@:2}}" </dev/null 2>&1 &
    wait $!
    status=$?
    pkill -KILL --session $!
    printf '\\n{END}%d\\n' $status
    ((status != {ktap.TIMED_OUT})) || exit 0
}}
"""


class Batch:
    """One attempt at a list of tests, from which it takes each test that it begins."""

    def __init__(self, pending: list[Test], timeout_factor: float, report: Report) -> None:
        self._pending = pending
        self._timeout_factor = timeout_factor
        self._report = report
        self._place = pending[0].place
        self._test: Test | None = None
        self._lines: list[str] = []
        self._start = time.monotonic()
        self._deadline = self._start + BOOT_SECONDS

    def run(self) -> None:
        waiting = len(self._pending)
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            status = self._follow(errors.fileno())
            errors.seek(0)
            complaints = errors.read().splitlines()

        if self._test is not None:
            self._lines += complaints
            self._end(None)
        elif len(self._pending) == waiting:
            while self._pending:
                self._fail(self._pending.pop(0).name, "its rig did not start", complaints)
                complaints = []
        elif status != 0:
            self._fail(f"scripts/vm {self._place}", "the rig did not end cleanly", complaints)

    def _command(self) -> list[str]:
        script = PROLOGUE
        for test in self._pending:
            script += shlex.join(["run", test.title, f"{self._seconds(test):g}", *test.command])
            script += "\n"
        if self._place.startswith(HOST):
            return ["bash", "-c", script]
        return [str(CHECKOUT / "scripts/vm"), *shlex.split(self._place), script]

    def _seconds(self, test: Test) -> float:
        return test.seconds * self._timeout_factor

    def _follow(self, errors: int) -> int:
        with subprocess.Popen(
            self._command(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as process:
            assert process.stdout is not None
            for line in self._read(process.stdout.fileno()):
                self._handle(line)
            if time.monotonic() >= self._deadline:
                process.terminate()
        return process.returncode

    def _read(self, fd: int) -> Iterator[str]:
        """Yields lines until the end of the file, or the deadline."""
        rest = b""
        while (left := self._deadline - time.monotonic()) > 0:
            if not select.select([fd], [], [], left)[0] or not (data := os.read(fd, 1 << 16)):
                break
            *lines, rest = (rest + data).split(b"\n")
            yield from (line.decode(errors="replace").rstrip() for line in lines)
        if rest:
            yield rest.decode(errors="replace")

    def _handle(self, line: str) -> None:
        if line == BEGIN:
            self._test, self._lines, self._start = self._pending.pop(0), [], time.monotonic()
            self._deadline = self._start + self._seconds(self._test) + GRACE_SECONDS
        elif line.startswith(END):
            self._end(int(line.removeprefix(END)))
            self._deadline = time.monotonic() + POWER_OFF_SECONDS + GRACE_SECONDS
        else:
            self._lines.append(line)
            self._report.progress(line)

    def _end(self, status: int | None) -> None:
        assert self._test is not None
        results = ktap.parse(self._lines, status)
        self._report.add(self._test.name, results, self._lines, time.monotonic() - self._start)
        self._test = None

    def _fail(self, name: str, reason: str, lines: list[str]) -> None:
        self._report.add(name, [Result(Verdict.FAILED, reason, tuple(lines))], lines, 0)


def run_all(tests: list[Test], timeout_factor: float, report: Report) -> None:
    for place in dict.fromkeys(test.place for test in tests):
        pending = [test for test in tests if test.place == place]
        while pending:
            Batch(pending, timeout_factor, report).run()
