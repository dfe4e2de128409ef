# SPDX-License-Identifier: MIT
"""The wire between the ends, and the QEMU options that plug a NIC into it."""

import json
import os
import socket
import subprocess
from pathlib import Path

from . import accelerator, topology
from .errors import RigError
from .options import Options
from .topology import End, Nic
from .workspace import BUILD, Workspace

MODEL = BUILD / "cargo/release/scenic-model"
# The sockets of a card's second port.
SECOND_FUNCTION = "second-function"
SECOND_WIRE = "second-wire"
NATIVE_CARDS = {"model": "profile=full", "core": "profile=core", "rtl": "kind=rtl"}
ONE_SWITCH = """\
[[switch]]
name = "top"
buffer_kib = {buffer_kib}
# Live cards send in bursts, of which two can be under way when a pause leaves.
headroom_kib = 2048

[[host]]
name = "card"
count = {cards}
switch = "top"
"""
BUFFER_KIB_PER_CARD = 16384


class Cable:
    """Joins a network back end in one QEMU to one in another."""

    def __init__(self) -> None:
        self._sockets = socket.socketpair()

    def fd(self, side: int) -> int:
        return self._sockets[side].fileno()

    def backend(self, side: int) -> str:
        return f"stream,addr.type=fd,addr.str={self.fd(side)}"


class Wire:
    def __init__(self, options: Options, workspace: Workspace) -> None:
        self._options = options
        self._workspace = workspace
        self._ends = options.ends
        self._cable = Cable()
        if topology.has_card(options.rig):
            self._start_model()
        elif options.rig == "virtio":
            self._bridge_taps()

    def _start_model(self) -> None:
        options, workspace = self._options, self._workspace
        if not MODEL.exists():
            raise RigError("the model has not been built")
        command = [str(MODEL), "--control", str(workspace.socket("model"))]
        stream, wire = f"stream:{workspace.socket('wire')}", ""
        has_stock_peer = not all(end.nic.is_card for end in self._ends)
        if has_stock_peer and options.switch:
            command += ["--join", stream]
        elif has_stock_peer:
            wire = f",wire={stream}"
        for end in self._ends:
            if end.nic.is_card:
                command += ["--card", f"{workspace.socket(end.name)},{self._kind(end)}{wire}"]
            if end.name == "a":
                waves = [f"waves={workspace.logs / 'rtl.fst'}"] if options.waves else []
                command += [f"--rtl={setting}" for setting in options.rtl + waves]
        if options.ports == 2:
            second = f"function-of=0,wire=stream:{workspace.socket(SECOND_WIRE)}"
            command += ["--card", f"{workspace.socket(SECOND_FUNCTION)},{second}"]
        settings = {
            "--pcap": options.pcap and options.folders.reach(options.pcap),
            "--switch": self._topology() if options.has_switch else None,
            "--loss": options.loss,
            "--seed": options.seed,
            "--log": options.model_log,
        }
        for name, value in settings.items():
            if value is not None:
                command += [name, str(value)]
        if options.trap_doorbells:
            command += ["--trap-doorbells"]
        if accelerator.choose() == "tcg":
            command += ["--batch-streams"]
        workspace.start("model", command)
        workspace.wait_until_up("model", lambda: b"ready\n" in workspace.log("model").read_bytes())

    def _topology(self) -> Path:
        """The file that describes the switches: the caller's, or one with a port for each card."""
        if self._options.switch:
            return self._options.folders.reach(self._options.switch)
        cards, path = len(self._ends), self._workspace.logs / "switch.toml"
        path.write_text(ONE_SWITCH.format(cards=cards, buffer_kib=cards * BUFFER_KIB_PER_CARD))
        return path

    def fds(self, end: End) -> list[int]:
        """What the QEMU of this end must inherit."""
        return [] if topology.has_card(self._options.rig) else [self._cable.fd(end.number - 1)]

    def _kind(self, end: End) -> str:
        """The setting that tells the model which card to be."""
        shells = {
            Nic.COYOTE: f"coyote={self._options.layout}",
            Nic.OPENNIC: f"opennic={self._options.max_frame}",
        }
        card = self._options.card if end.name == "a" else "model"
        return shells.get(end.nic, f"mac={end.mac},{NATIVE_CARDS[card]}")

    def _bridge_taps(self) -> None:
        if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
            raise RigError("rig virtio needs access to /dev/net/tun")
        os.unshare(os.CLONE_NEWNET)
        settings = f"mtu {self._options.mtu} addrgenmode none"
        script = ["link add wire type bridge mcast_snooping 0"]
        for end in self._ends:
            script += [f"tuntap add tap-{end.name} mode tap"]
            script += [f"link set tap-{end.name} {settings} master wire"]
        script += [f"link set wire {settings}"]
        script += [f"link set {name} up" for name in ("wire", "tap-a", "tap-b")]
        if subprocess.run(["ip", "-batch", "-"], input="\n".join(script), text=True).returncode:
            raise RigError("could not bridge the TAP devices")

    def _backend(self, end: End) -> str:
        if end.nic == Nic.VIRTIO:
            return f"tap,ifname=tap-{end.name},script=no,downscript=no,vnet_hdr=on"
        if topology.has_card(self._options.rig):
            return f"stream,addr.type=unix,addr.path={self._workspace.socket('wire')}"
        return self._cable.backend(end.number - 1)

    def _function(self, name: str, bus: str, number: int) -> list[str]:
        device = {
            "driver": "vfio-user-pci",
            "bus": bus,
            "addr": f"0.{number}",
            "multifunction": self._options.ports > 1,
            "socket": {"type": "unix", "path": str(self._workspace.socket(name))},
        }
        return ["-device", json.dumps(device)]

    def plug(self, end: End, bus: str) -> list[str]:
        """The QEMU options that put this end's NIC on a bus."""
        has_two_ports = self._options.ports == 2
        if end.nic.is_card:
            arguments = self._function(end.name, bus, 0)
            return arguments + (self._function(SECOND_FUNCTION, bus, 1) if has_two_ports else [])

        model = "igb" if end.nic == Nic.IGB else "virtio-net-pci,rx_queue_size=1024"
        arguments = ["-netdev", f"{self._backend(end)},id=wire"]
        arguments += ["-device", f"{model},bus={bus},netdev=wire,mac={end.mac},romfile="]
        if has_two_ports:
            backend = f"stream,addr.type=unix,addr.path={self._workspace.socket(SECOND_WIRE)}"
            arguments += ["-netdev", f"{backend},id=second"]
            arguments += ["-device", "pcie-root-port,id=second-port,chassis=2"]
            device = f"igb,bus=second-port,netdev=second,mac={end.second_mac},romfile="
            arguments += ["-device", device]
        if self._options.pcap and end.name == "a":
            path = str(self._options.folders.reach(self._options.pcap))
            dump = {"qom-type": "filter-dump", "id": "dump", "netdev": "wire", "file": path}
            arguments += ["-object", json.dumps(dump)]
        return arguments
