# SPDX-License-Identifier: MIT
"""The hidden network that carries `peer`: a hub in A's QEMU, with a cable to each other guest."""

from .topology import End
from .wire import Cable

SLOT = 0x1E


def address(end: End) -> str:
    return f"198.51.100.{end.number}"


class Management:
    def __init__(self, ends: list[End]) -> None:
        self._cables = {end: Cable() for end in ends[1:]}

    def fds(self, end: End) -> list[int]:
        """What the QEMU of this end must inherit."""
        if end in self._cables:
            return [self._cables[end].fd(1)]
        return [cable.fd(0) for cable in self._cables.values()]

    def plug(self, end: End) -> list[str]:
        """The QEMU options that give this end its NIC, if it has anyone to talk to."""
        if not self._cables:
            return []
        if end in self._cables:
            backends = [f"{self._cables[end].backend(1)},id=management"]
        else:
            backends = ["hubport,hubid=0,id=management"]
            for other, cable in self._cables.items():
                backends += [f"{cable.backend(0)},id=to-{other.name}"]
                backends += [f"hubport,hubid=0,id=port-{other.name},netdev=to-{other.name}"]
        device = f"virtio-net-pci,addr={SLOT:#x},mac=02:00:00:00:01:{end.number:02x}"
        arguments = [word for backend in backends for word in ("-netdev", backend)]
        return [*arguments, "-device", f"{device},netdev=management,romfile="]
