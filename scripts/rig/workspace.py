# SPDX-License-Identifier: MIT
"""The files and processes of one run. Several runs can share a checkout."""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

from .errors import RigError

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = CHECKOUT / "build"
RUNS_KEPT = 20
START_SECONDS = 30
STOP_SECONDS = 5
POLL_SECONDS = 0.02


def build(targets: Sequence[str]) -> None:
    """Makes targets of scripts/build.mk, with all output on standard error."""
    BUILD.mkdir(exist_ok=True)
    with (BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = ["make", "-s", "-f", "scripts/build.mk", *targets]
        if subprocess.call(command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=2):
            raise RigError("the build failed")


def _lock(folder: Path) -> int:
    """Returns a descriptor that holds the folder's lock, or raises BlockingIOError."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def remove_if_unused(folder: Path) -> None:
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        os.close(_lock(folder))
        shutil.rmtree(folder, ignore_errors=True)


def runs_from(project: Path) -> Path:
    """The folder for the runs that start in a project, so that none hides another's logs."""
    if project.is_relative_to(CHECKOUT):
        return BUILD / "vm"
    # The path goes on the kernel's command line.
    name = re.sub(r"[^\w.-]", "_", project.name, flags=re.ASCII)[:40]
    return BUILD / "vm/projects" / f"{name}-{zlib.crc32(os.fsencode(project)):08x}"


def as_outside(path: Path) -> Path:
    """A path in build/ as the host has it, from the top of the checkout."""
    return Path(os.environ.get("SCENIC_BUILD_OUTSIDE", "build"), path.relative_to(BUILD))


def _new_run_folder(runs: Path) -> Path:
    runs.mkdir(parents=True, exist_ok=True)
    for old in sorted(runs.glob("run-*"))[:-RUNS_KEPT]:
        # A run that is still going needs its logs, or it would miss a kernel's warning.
        remove_if_unused(old)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("run-%Y%m%d-%H%M%S-"), dir=runs))
    (folder / "last").symlink_to(folder.name)
    (folder / "last").replace(runs / "last")
    return folder


class Workspace:
    """Leaving it as a context stops the processes, newest first. The logs stay."""

    def __init__(self, runs: Path, logs: Path | None) -> None:
        self.folder = _new_run_folder(runs)
        """Has what the guests read as they boot, and the logs unless those go elsewhere."""
        self.logs = logs / self.folder.name if logs else self.folder
        self.logs.mkdir(exist_ok=True)
        self._logs_lock = _lock(self.folder)
        # A socket's path must be short, which a checkout's need not be.
        self._sockets = Path(tempfile.mkdtemp(dir="/run"))
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes.values()):
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        shutil.rmtree(self._sockets)
        os.close(self._logs_lock)

    def socket(self, name: str) -> Path:
        return self._sockets / name

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def start(
        self,
        name: str,
        command: Sequence[str],
        fds: Sequence[int] = (),
        terminal: bool = False,
        folder: Path | None = None,
    ) -> None:
        """Starts a process that writes to the log of its name, and may have our terminal."""
        with self.log(name).open("wb") as log:
            self.processes[name] = subprocess.Popen(
                command,
                stdin=None if terminal else subprocess.DEVNULL,
                stdout=None if terminal else log,
                stderr=log,
                pass_fds=fds,
                cwd=folder,
            )

    def wait_until_up(self, name: str, is_up: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_up():
            if self.processes[name].poll() is not None or time.monotonic() > deadline:
                raise RigError(f"{name} did not start")
            time.sleep(POLL_SECONDS)
