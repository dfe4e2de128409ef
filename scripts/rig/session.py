# SPDX-License-Identifier: MIT
"""One run of a rig, from boot to power-off."""

import contextlib
import math
import secrets
import sys
import time
from collections.abc import Callable
from pathlib import Path

from . import logs, topology
from .errors import OutOfMemory, RigError
from .machine import Machine
from .management import Management
from .options import Options
from .wire import Wire
from .workspace import POLL_SECONDS, Workspace

BOOT_SECONDS = 600
POWER_OFF_SECONDS = 60


class Session:
    def __init__(self, options: Options, workspace: Workspace) -> None:
        self._options = options
        self._workspace = workspace
        guests, secret = topology.guests(options.rig, options.ends), secrets.token_hex(16)
        self._machines = [Machine(guest, options, workspace, secret) for guest in guests]
        self._reports = dict.fromkeys(self._machines, "")
        self._deadline = time.monotonic() + (options.timeout or math.inf)
        self._tails = [
            logs.Tail(workspace.log("stdout"), sys.stdout.buffer),
            logs.Tail(workspace.log("stderr"), sys.stderr.buffer),
        ]
        if options.verbose:
            paths = [workspace.log("model"), *(machine.kernel_log for machine in self._machines)]
            self._tails += [logs.Tail(path, sys.stderr.buffer) for path in paths]

    def run(self, layer: Path | None) -> int:
        """Returns the command's exit status. `layer` has the packages that the guests get."""
        try:
            self._boot_and_run(layer)
        except RigError as error:
            # A guest that lacks memory can also hang or crash.
            raise self._memory_shortage() or error from None
        for machine in self._machines:
            if logs.has_warning(machine.kernel_log):
                raise RigError(f"the kernel of guest {machine.guest.name.upper()} logged a warning")
        if violation := logs.first_violation(self._workspace.log("model")):
            raise RigError(f"the model saw a violation: {violation}")
        if shortage := self._memory_shortage():
            raise shortage
        return self._status() or 0

    def _memory_shortage(self) -> OutOfMemory | None:
        for machine in self._machines:
            if outcome := logs.memory_shortage(machine.kernel_log):
                return OutOfMemory(
                    f"guest {machine.guest.name.upper()} ran out of memory, and {outcome}. "
                    f"Give the guests more than {self._options.memory} MiB with --memory"
                )
        return None

    def _boot_and_run(self, layer: Path | None) -> None:
        (self._workspace.folder / "shares.sh").write_bytes(self._options.folders.script())
        wire, network = Wire(self._options, self._workspace), Management(self._options.ends)
        for machine in self._machines:
            machine.start(wire, network, layer)
        first, *others = self._machines

        self._wait("boot", self._all_ready, BOOT_SECONDS)
        first.control.send(b"run\n")
        self._wait("finish the command", lambda: self._status() is not None)
        for machine in others:
            machine.control.send(b"stop\n")
        self._wait("power off", self._all_off, POWER_OFF_SECONDS)

    def _all_ready(self) -> bool:
        return all(report.startswith("ready\n") for report in self._reports.values())

    def _status(self) -> int | None:
        _, found, status = self._reports[self._machines[0]].partition("status ")
        return int(status) if found and status.endswith("\n") else None

    def _all_off(self) -> bool:
        return all(self._workspace.processes[m.name].poll() == 0 for m in self._machines)

    def _wait(self, goal: str, reached: Callable[[], bool], seconds: float = math.inf) -> None:
        deadline = min(self._deadline, time.monotonic() + seconds)
        while True:
            # In this order, all that a process wrote before it ended has been seen.
            ended = self._ended()
            done = reached()
            self._collect()
            self._check(ended)
            if done:
                return
            if time.monotonic() > deadline:
                raise RigError(f"the guests did not {goal} in time")
            time.sleep(POLL_SECONDS)

    def _ended(self) -> dict[str, int]:
        statuses = {name: process.poll() for name, process in self._workspace.processes.items()}
        return {name: status for name, status in statuses.items() if status is not None}

    def _collect(self) -> None:
        for tail in self._tails:
            tail.copy()
        for machine in self._machines:
            with contextlib.suppress(BlockingIOError):
                self._reports[machine] += machine.control.recv(256).decode()

    def _check(self, ended: dict[str, int]) -> None:
        """The model is looked at first, since QEMU aborts when it dies."""
        for name in ("model", *(machine.name for machine in self._machines)):
            if name in ended and (ended[name] != 0 or self._status() is None):
                raise RigError(f"{name} ended early, with status {ended[name]}")
