# SPDX-License-Identifier: MIT
"""One guest: its QEMU, its file servers, and the settings that scripts/guest/init reads."""

import os
import shlex
import shutil
import socket
from pathlib import Path

from . import accelerator, management, topology
from .management import Management
from .options import MODULE_TARGETS, Options
from .topology import Guest
from .wire import Wire
from .workspace import BUILD, CHECKOUT, Workspace

KERNELS = {
    "stock": accelerator.STOCK_KERNEL,
    "debug": accelerator.KERNEL_DIR / "kobj-debug/vmlinux",
}
# A card has a processor of its own, so guests that poll should not crowd the model out.
YIELDING = ("nice", "-n", "5")

# How virtiofsd serves a folder that can change under a guest, and one that cannot.
WRITABLE = ["--cache=auto"]
FIXED = ["--readonly", "--cache=always"]
SHARES = {
    "root": (Path("/cache/root"), FIXED),
    "cache": (Path("/cache"), FIXED),
    "checkout": (CHECKOUT, WRITABLE),
}

KERNEL_WORDS = (
    "root=root rootfstype=virtiofs ro console=ttyS0 loglevel=5 panic=-1 oops=panic "
    # Addresses in an oops then match vmlinux.
    "nokaslr "
    # QEMU does not see virtiofsd's writes, and would run what it had translated from a page's
    # last use. It does see the guest clear the page.
    "init_on_alloc=1 "
    # These cost an emulated guest seconds, or misfire when its host is busy.
    "mitigations=off cryptomgr.notests no_timer_check tsc=reliable"
)

# With the usual 512, setting up a port's management queues takes the debug kernel seconds.
DEBUG_WORDS = "ib_core.recv_queue_size=64"

CXL_MEMORY = (
    "-M cxl=on,cxl-fmw.0.targets.0=cxl,cxl-fmw.0.size=4G "
    "-device pxb-cxl,id=cxl,bus_nr=64,bus=pcie.0 "
    "-object memory-backend-memfd,id=far,size=256M,share=on "
    "-device cxl-rp,id=cxl-port,bus=cxl,chassis=9 "
    "-device cxl-type3,bus=cxl-port,volatile-memdev=far "
    # Linux makes no CXL region in what it knows to be a guest.
    "-global x86_64-cpu.hypervisor=off"
)


def _escape(path: Path) -> str:
    return str(path).replace(",", ",,")


class Machine:
    def __init__(self, guest: Guest, options: Options, workspace: Workspace, secret: str) -> None:
        self.guest = guest
        self.name = f"qemu-{guest.name}"
        self.kernel_log = workspace.log(f"kernel-{guest.name}")
        self._options = options
        self._kernel_name = options.kernels[guest.name]
        self._workspace = workspace
        self._secret = secret
        self.control, self._guest_control = socket.socketpair()
        self.control.setblocking(False)

    def start(self, wire: Wire, network: Management, layer: Path | None) -> None:
        first = self.guest.name == "a"
        command = [*YIELDING, accelerator.QEMU, *self._board(), *self._kernel(layer)]
        command += self._shares() + self._ports() + self._nics(wire, network)
        if first:
            command += CXL_MEMORY.split() if self._options.cxl else []
            command += self._options.qemu
        end = self.guest.local
        fds = [self._guest_control.fileno(), *network.fds(end), *wire.fds(end)]
        folders, terminal = self._options.folders, first and self._options.interactive
        # Paths in --qemu start from the caller's folder.
        folder = folders.start if folders.in_checkout else folders.reach(folders.start)
        self._workspace.start(self.name, command, fds, terminal, folder)

    def _board(self) -> list[str]:
        options = self._options
        machine = "q35,memory-backend=ram,sata=off,smbus=off,i8042=off,vmport=off"
        arguments = [*accelerator.ARGUMENTS[accelerator.choose()], "-smp", str(options.cpus)]
        arguments += ["-nodefaults", "-no-reboot", "-display", "none"]
        arguments += ["-object", f"memory-backend-memfd,id=ram,size={options.memory}M,share=on"]
        # Native hot-plug, and room in the bridges' windows for a card that is scanned again.
        arguments += ["-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off"]
        arguments += ["-global", "pcie-root-port.pref32-reserve=16M"]
        arguments += ["-global", "pcie-root-port.mem-reserve=4M"]
        if options.iommu:
            machine += ",kernel-irqchip=split"
            arguments += ["-device", "intel-iommu,caching-mode=on,intremap=on"]
        return ["-M", machine, *arguments]

    def _kernel(self, layer: Path | None) -> list[str]:
        options = self._options
        iommu = "intel_iommu=on iommu.strict=1" if options.iommu else ""
        debug = DEBUG_WORDS if self._kernel_name == "debug" else ""
        clock = accelerator.kernel_words()
        boot = f"/mnt/scripts/guest/boot {CHECKOUT} {self._write_settings()} {layer or ''}"
        init = f'init=/bin/sh -- -c "/bin/mount -t virtiofs checkout /mnt && exec {boot}"'
        return [
            *("-kernel", str(KERNELS[self._kernel_name])),
            *("-append", f"{KERNEL_WORDS} {clock} {iommu} {debug} {options.append} {init}"),
            *("-serial", f"file:{self.kernel_log}"),
        ]

    def _write_settings(self) -> Path:
        options, local, remote = self._options, self.guest.local, self.guest.remote
        terminal = shutil.get_terminal_size()
        exported = {
            "RIG": options.rig,
            "RIG_HOST": local.name,
            "RIG_PEER_HOST": remote.name,
            "RIG_HOSTS": " ".join(end.name for end in options.ends),
            "RIG_KERNEL": self._kernel_name,
            "RIG_NIC": local.nic,
            "RIG_PEER_NIC": remote.nic,
            "RIG_CARD": options.card,
            "RIG_LAYOUT": options.layout,
            "RIG_PORTS": options.ports,
            "RIG_MAX_FRAME": options.max_frame,
            "RIG_MTU": options.mtu,
            "RIG_MODULE": BUILD / MODULE_TARGETS[self._kernel_name] / "scenic.ko",
            "NETIF": "eth0",
            "LOCAL_V4": local.ipv4,
            "LOCAL_V6": local.ipv6,
            "REMOTE_V4": remote.ipv4,
            "REMOTE_V6": remote.ipv6,
            "KERNEL_DIR": accelerator.KERNEL_DIR,
            "KERNEL_SRC": os.environ["KERNEL_SRC"],
            "RDMA_CORE_SRC": os.environ["RDMA_CORE_SRC"],
        }
        private = {
            "RIG_FOLDER": options.folders.start,
            "RIG_HOME": options.folders.home,
            "RIG_SECRET": self._secret,
            "RIG_COMMAND": options.command,
            "RIG_PEER_COMMAND": options.peer,
            "RIG_LOAD_DRIVER": "yes" if options.driver else "",
            "RIG_MANAGEMENT_PCI": f"0000:00:{management.SLOT:02x}.0",
            "RIG_MANAGEMENT_ADDRESS": management.address(local),
            "RIG_TERM": os.environ.get("TERM", "") if options.interactive else "",
            "RIG_ROWS": terminal.lines,
            "RIG_COLUMNS": terminal.columns,
        }
        lines = [f"{key}={shlex.quote(str(value))}" for key, value in (exported | private).items()]
        path = self._workspace.folder / f"settings-{self.guest.name}.sh"
        path.write_bytes(os.fsencode("\n".join([*lines, f"export {' '.join(exported)}", ""])))
        return path

    def _shares(self) -> list[str]:
        folders, arguments = self._options.folders, []
        callers = {tag: (folders.reach(path), WRITABLE) for tag, path in folders.tags.items()}
        for tag, (folder, policy) in (SHARES | callers).items():
            name = f"virtiofsd-{self.guest.name}-{tag}"
            path = self._workspace.socket(name)
            command = ["/usr/libexec/virtiofsd", f"--shared-dir={folder}", f"--socket-path={path}"]
            command += ["--sandbox=none", "--inode-file-handles=never", "--log-level=error"]
            self._workspace.start(name, command + policy)
            self._workspace.wait_until_up(name, path.exists)
            arguments += ["-chardev", f"socket,id={tag},path={path}"]
            arguments += ["-device", f"vhost-user-fs-pci,chardev={tag},tag={tag}"]
        return arguments

    def _ports(self) -> list[str]:
        ports = {"control": f"socket,fd={self._guest_control.fileno()}"}
        first = self.guest.name == "a"
        if first:
            # A file never pushes back, so nothing is left in the guest when it powers off.
            for stream in ("stdout", "stderr"):
                ports[stream] = f"file,path={_escape(self._workspace.log(stream))}"
            if topology.has_card(self._options.rig):
                ports["model"] = f"socket,path={self._workspace.socket('model')}"
        arguments = ["-device", "virtio-serial-pci,max_ports=8"]
        for name, backend in ports.items():
            arguments += ["-chardev", f"{backend},id={name}"]
            arguments += ["-device", f"virtserialport,chardev={name},name={name}"]
        if first and self._options.interactive:
            arguments += ["-chardev", "stdio,id=shell,signal=off"]
            arguments += ["-device", "virtconsole,chardev=shell"]
        return arguments

    def _nics(self, wire: Wire, network: Management) -> list[str]:
        arguments = []
        for index, end in enumerate(self.guest.ends):
            arguments += ["-device", f"pcie-root-port,id=port{index},chassis={index + 1}"]
            arguments += wire.plug(end, f"port{index}")
        if not self.guest.alone:
            arguments += network.plug(self.guest.local)
        return arguments
