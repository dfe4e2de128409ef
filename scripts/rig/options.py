# SPDX-License-Identifier: MIT
"""The command line, which usage.txt describes."""

import argparse
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import folders, packages, topology
from .folders import Folders

CARDS = ("model", "core", "rtl")
LAYOUTS = ("fork", "upstream")
MAX_FRAMES = (1518, 9600)
MAX_SCRIPT_BYTES = 64 << 20
MEMORY_MIB = {"stock": 1024, "debug": 2048}
# By kernel: the make target for its module, which is also the folder in build/.
MODULE_TARGETS = {"stock": "module", "debug": "module-debug"}


@dataclass(frozen=True)
class Options:
    rig: str
    guests: int | None
    folders: Folders
    packages: list[str]
    logs: Path | None
    card: str
    rtl: list[str]
    waves: bool
    layout: str
    ports: int
    max_frame: int
    command: str
    peer: str
    kernel: str
    peer_kernel: str
    iommu: bool
    cxl: bool
    pcap: Path | None
    switch: Path | None
    loss: float | None
    seed: int | None
    mtu: int
    cpus: int
    memory: int
    timeout: float | None
    append: str
    qemu: list[str]
    model_log: str | None
    trap_doorbells: bool | None
    driver: bool
    build: bool
    verbose: bool

    @property
    def interactive(self) -> bool:
        return not self.command

    @property
    def kernels(self) -> dict[str, str]:
        """By guest."""
        return {end.name: self.peer_kernel for end in self.ends} | {"a": self.kernel}

    @property
    def ends(self) -> list[topology.End]:
        return topology.ends(self.rig, self.guests)

    @property
    def has_switch(self) -> bool:
        return bool(self.switch or self.guests or self.rig == "quad")


def _between[T: (int, float)](kind: type[T], low: T, high: T) -> Callable[[str], T]:
    def number(text: str) -> T:
        value = kind(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return value

    return number


def _package(name: str) -> str:
    if not packages.NAME.fullmatch(name):
        raise argparse.ArgumentTypeError(f"'{name}' is not the name of one Debian package")
    return name


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/vm",
        usage="%(prog)s [OPTION...] ['COMMAND']; --help lists the options",
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("command", nargs="?")
    parser.add_argument("--rig", choices=topology.RIGS, default="pair")
    parser.add_argument("--guests", type=_between(int, 1, len(topology.NAMES)))
    parser.add_argument("--package", dest="packages", type=_package, action="append", default=[])
    parser.add_argument("--share", type=Path, action="append", default=[])
    parser.add_argument("--logs", type=Path)
    # scripts/vm adds these two.
    parser.add_argument("--folder", type=Path, default=Path.cwd())
    parser.add_argument("--host-files", type=Path, default=Path("/"))
    parser.add_argument("--card", choices=CARDS)
    parser.add_argument("--rtl", action="append", default=[])
    parser.add_argument("--waves", action="store_true")
    parser.add_argument("--layout", choices=LAYOUTS)
    parser.add_argument("--ports", type=int, choices=(1, 2))
    parser.add_argument("--max-frame", type=int, choices=MAX_FRAMES)
    parser.add_argument("--peer", default="")
    parser.add_argument("--kernel", choices=MEMORY_MIB, default="stock")
    parser.add_argument("--peer-kernel", choices=MEMORY_MIB)
    parser.add_argument("--iommu", action="store_true")
    parser.add_argument("--cxl", action="store_true")
    parser.add_argument("--pcap", type=Path)
    parser.add_argument("--switch", type=Path)
    parser.add_argument("--loss", type=_between(float, 0.0, 1.0))
    parser.add_argument("--seed", type=_between(int, 0, 2**64 - 1))
    parser.add_argument("--mtu", type=_between(int, 1280, 9000), default=1500)
    parser.add_argument("--cpus", type=_between(int, 1, 255))
    parser.add_argument("--memory", type=_between(int, 256, 2**20))
    parser.add_argument("--timeout", type=_between(float, 1.0, 1e6))
    parser.add_argument("--append", default="")
    parser.add_argument("--qemu", type=shlex.split, action="extend", default=[])
    parser.add_argument("--model-log")
    parser.add_argument("--trap-doorbells", action="store_true", default=None)
    parser.add_argument("--no-driver", dest="driver", action="store_false")
    parser.add_argument("--no-build", dest="build", action="store_false")
    parser.add_argument("--verbose", action="store_true")
    return parser


def parse(arguments: list[str]) -> Options:
    parser = _parser()
    values = parser.parse_args(arguments)
    if not topology.has_card(values.rig):
        for name in ("switch", "loss", "seed", "model_log", "trap_doorbells"):
            if getattr(values, name) is not None:
                parser.error(f"--{name.replace('_', '-')} needs a rig with our card")
    if values.card and topology.RIGS[values.rig][0] != topology.Nic.CARD:
        parser.error("--card needs a rig with the native card")
    if (values.rtl or values.waves) and values.card != "rtl":
        parser.error("--rtl and --waves need --card rtl")
    if values.card == "rtl" and (values.switch or values.guests or values.rig == "quad"):
        parser.error("a switch runs in real time, so it cannot serve the RTL")
    if values.guests and values.rig != "pair":
        parser.error(f"--guests does not go with rig {values.rig}")
    if values.peer and values.guests == 1:
        parser.error("--peer needs a second guest")
    if values.layout and values.rig != "coyote":
        parser.error("--layout needs rig coyote")
    if (values.ports or values.max_frame) and values.rig != "opennic":
        parser.error("--ports and --max-frame need rig opennic")
    if values.peer_kernel and values.rig in topology.ONE_GUEST:
        parser.error("--peer-kernel needs a rig with two guests")
    values.peer_kernel = values.peer_kernel or values.kernel
    try:
        values.folders = folders.choose(values.host_files, values.folder, values.share)
    except ValueError as error:
        parser.error(str(error))
    del values.host_files, values.folder, values.share
    values.card = values.card or CARDS[0]
    values.layout = values.layout or LAYOUTS[0]
    values.ports = values.ports or 1
    values.max_frame = values.max_frame or MAX_FRAMES[0]
    if values.command is None and not sys.stdin.isatty():
        script = sys.stdin.buffer.read(MAX_SCRIPT_BYTES + 1)
        if len(script) > MAX_SCRIPT_BYTES:
            parser.error(f"the standard input may have at most {MAX_SCRIPT_BYTES} bytes")
        values.command = os.fsdecode(script)
    if values.command == "":
        parser.error("the command is empty, and a shell needs a terminal")
    values.command = values.command or ""
    values.cpus = values.cpus or (2 if values.rig in topology.ONE_GUEST else 1)
    values.memory = values.memory or max(MEMORY_MIB[values.kernel], MEMORY_MIB[values.peer_kernel])
    return Options(**vars(values))
