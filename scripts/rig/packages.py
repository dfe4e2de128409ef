# SPDX-License-Identifier: MIT
"""Debian packages that one run's guests get, as a cached layer above the build root."""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from .errors import RigError
from .workspace import CHECKOUT, remove_if_unused

# Debian Policy's rule, less the final "-" with which apt removes a package.
NAME = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]")
LAYERS = Path("/cache/packages")
SET_UP_LOCK = Path("/cache/lock")
ROOT_PACKAGES = Path("/cache/root/var/lib/dpkg/status")
LINES_SHOWN = 20


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _root_digest() -> str:
    return _digest(ROOT_PACKAGES.read_bytes())


def _path(names: list[str]) -> Path:
    """A layer fits only the root that it was made on."""
    return LAYERS / f"{_root_digest()}-{_digest(' '.join(names).encode())}"


def _install(names: list[str], layer: Path) -> None:
    print(f"[setup] Installing for these guests: {' '.join(names)}", file=sys.stderr, flush=True)
    LAYERS.mkdir(exist_ok=True)
    for old in LAYERS.iterdir():
        if not old.name.startswith(_root_digest()):
            remove_if_unused(old)
    unfinished = LAYERS / "unfinished"
    script = CHECKOUT / "scripts/buildroot/make-layer"
    result = subprocess.run(
        ["unshare", "--mount", script, unfinished, *names],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if result.returncode != 0:
        shutil.rmtree(unfinished, ignore_errors=True)
        if unknown := re.findall(r"Unable to locate package (\S+)", result.stdout):
            raise RigError(f"Debian has no package {', '.join(unknown)}")
        print(*result.stdout.splitlines()[-LINES_SHOWN:], sep="\n", file=sys.stderr)
        raise RigError(f"apt could not install {', '.join(names)}")
    subprocess.run(["sync", "--file-system", unfinished], check=True)
    unfinished.rename(layer)


@contextlib.contextmanager
def layer(packages: Iterable[str]) -> Iterator[Path | None]:
    """Gives the layer with these packages, if there are any, and keeps it from being removed."""
    names = sorted(set(packages))
    if not names:
        yield None
        return
    with contextlib.ExitStack() as stack:
        # The set-up's lock keeps the root still, and other runs from making or removing a layer.
        with SET_UP_LOCK.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            path = _path(names)
            if not path.exists():
                _install(names, path)
            descriptor = os.open(path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield path
