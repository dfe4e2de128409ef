# SPDX-License-Identifier: MIT
"""Which guests each rig has, and their NICs and addresses."""

from dataclasses import dataclass
from enum import StrEnum


class Nic(StrEnum):
    """A kind of NIC, by the name of its driver."""

    CARD = "scenic"
    COYOTE = "scenic_coyote"
    OPENNIC = "scenic_opennic"
    IGB = "igb"
    VIRTIO = "virtio_net"

    @property
    def is_card(self) -> bool:
        """Whether our model serves it, and not QEMU."""
        return self in (Nic.CARD, Nic.COYOTE, Nic.OPENNIC)


@dataclass(frozen=True)
class End:
    """One end of the wire."""

    nic: Nic
    number: int

    @property
    def name(self) -> str:
        return "abcd"[self.number - 1]

    @property
    def mac(self) -> str:
        return f"02:00:00:00:00:{self.number:02x}"

    @property
    def second_mac(self) -> str:
        return f"02:00:00:00:02:{self.number:02x}"

    @property
    def ipv4(self) -> str:
        return f"192.0.2.{self.number}"

    @property
    def ipv6(self) -> str:
        return f"2001:db8::{self.number}"


@dataclass(frozen=True)
class Guest:
    """A virtual machine, named after its end of the wire. One that is alone has all the ends."""

    local: End
    remote: End
    others: tuple[End, ...] = ()

    @property
    def alone(self) -> bool:
        return bool(self.others)

    @property
    def name(self) -> str:
        return self.local.name

    @property
    def ends(self) -> list[End]:
        return [self.local, *self.others]


RIGS: dict[str, tuple[Nic, ...]] = {
    "pair": (Nic.CARD, Nic.CARD),
    "rxe": (Nic.CARD, Nic.IGB),
    "solo": (Nic.CARD, Nic.CARD),
    "quad": (Nic.CARD,) * 4,
    "coyote": (Nic.COYOTE, Nic.IGB),
    "opennic": (Nic.OPENNIC, Nic.IGB),
    "virtio": (Nic.VIRTIO, Nic.VIRTIO),
    "igb": (Nic.IGB, Nic.IGB),
}
ONE_GUEST = ("solo", "quad")


def ends(rig: str) -> list[End]:
    return [End(nic, number) for number, nic in enumerate(RIGS[rig], start=1)]


def guests(rig: str) -> list[Guest]:
    a, b, *more = ends(rig)
    return [Guest(a, b, (b, *more))] if rig in ONE_GUEST else [Guest(a, b), Guest(b, a)]


def has_card(rig: str) -> bool:
    return any(nic.is_card for nic in RIGS[rig])
