# SPDX-License-Identifier: MIT
"""Chooses between KVM and emulation. /dev/kvm can exist and not work, so KVM is tried first."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from .errors import RigError
from .workspace import BUILD, POLL_SECONDS

QEMU = "qemu-system-x86_64"
KERNEL_DIR = Path(os.environ.get("KERNEL_DIR", "/cache"))
STOCK_KERNEL = KERNEL_DIR / "vmlinux"
VERDICT = Path("/cache/accelerator")
PROBE_SECONDS = 10

ARGUMENTS = {
    "kvm": ["-accel", "kvm", "-cpu", "host"],
    # Five-level paging and byte-wise string instructions are slow to emulate.
    "tcg": ["-accel", "tcg", "-cpu", "max,la57=off,erms=off,fsrm=off"],
}


def kernel_words() -> str:
    """What a guest's kernel must be told. KVM tells it the frequency of its TSC by itself."""
    if choose() == "kvm":
        return ""
    return f"tsc_early_khz={int(subprocess.check_output(BUILD / 'guest/tsc-khz'))}"


def _kvm_boots() -> bool:
    """Boots a kernel without a root file system, which should get as far as missing that."""
    command = [QEMU, *ARGUMENTS["kvm"], "-M", "q35", "-m", "512", "-nodefaults", "-no-reboot"]
    command += ["-display", "none", "-serial", "stdio", "-kernel", str(STOCK_KERNEL)]
    command += ["-append", "console=ttyS0 quiet panic=-1"]
    deadline = time.monotonic() + PROBE_SECONDS
    with tempfile.NamedTemporaryFile() as log:
        output = Path(log.name)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as qemu:
            while qemu.poll() is None and time.monotonic() < deadline:
                if b"KVM internal error" in output.read_bytes():
                    break
                time.sleep(POLL_SECONDS)
            qemu.kill()
        return b"Unable to mount root" in output.read_bytes()


def choose() -> str:
    """Returns a key of ARGUMENTS. The verdict on KVM holds until the host reboots."""
    if forced := os.environ.get("SCENIC_ACCEL"):
        if forced not in ARGUMENTS:
            raise RigError(f"SCENIC_ACCEL is '{forced}', which is neither kvm nor tcg")
        return forced
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    known = VERDICT.read_text() if VERDICT.exists() else ""
    for name in ARGUMENTS:
        if known == f"{boot} {name}":
            return name
    name = "kvm" if _kvm_boots() else "tcg"
    VERDICT.write_text(f"{boot} {name}")
    return name
