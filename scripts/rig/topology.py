# SPDX-License-Identifier: MIT
"""Which guests each rig has, and their NICs and addresses."""

from dataclasses import dataclass
from enum import StrEnum

NAMES = "abcdefgh"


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
        return NAMES[self.number - 1]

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


def ends(rig: str, count: int | None) -> list[End]:
    """With a count, the rig has that many of its first NIC."""
    nics = RIGS[rig][:1] * count if count else RIGS[rig]
    return [End(nic, number) for number, nic in enumerate(nics, start=1)]


def guests(rig: str, all_ends: list[End]) -> list[Guest]:
    a, *others = all_ends
    if rig in ONE_GUEST:
        return [Guest(a, others[0], tuple(others))]
    # A guest that has no peer is told of the one that it would have.
    b = others[0] if others else End(a.nic, 2)
    return [Guest(a, b), *(Guest(end, a) for end in others)]


def has_card(rig: str) -> bool:
    return any(nic.is_card for nic in RIGS[rig])
