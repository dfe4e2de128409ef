#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Opens sealed WRITEs as §15.6 of the specification describes them, with scapy and OpenSSL.

The input is a key and then the frames of one connection, in hex and a line each. The output has a
line for each message, with its trailer and its payload. A wrong tag or receipt is an error.
"""

import sys
from ipaddress import IPv6Address
from struct import pack, unpack

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether

FIRST, MIDDLE, LAST, LAST_IMMEDIATE, ONLY, ONLY_IMMEDIATE, READ = range(0x06, 0x0D)
READ_RESPONSE, ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE = range(0x10, 0x13)
RECORD = 65_536


def unseal(
    key: bytes, challenge: bytes, ends: bytes, number: int, reth: bytes, wire: bytes
) -> tuple[bytes, bytes]:
    """Gives a message's plain text and its receipt."""
    assert unpack("!QII", reth)[2] == len(wire)
    info = b"scenic aes-gcm 1" + ends + pack("!Q", number)
    derived = HKDF(SHA256(), len(key) + 8, challenge + wire[:16], info).derive(key)
    rest, records = wire[16:], []
    while len(rest) > RECORD + 8 + 16:
        records.append(rest[: RECORD + 16])
        rest = rest[RECORD + 16 :]
    gcm = AESGCM(derived[:-8])
    numbered = enumerate([*records, rest])
    plain = b"".join(gcm.decrypt(pack("!QI", number, at), it, reth) for at, it in numbered)
    return plain, derived[-8:]


def main() -> None:
    key, *frames = map(bytes.fromhex, sys.stdin)
    challenge = sender = receiver = reth = wire = b""
    opened: list[tuple[bytes, bytes]] = []
    for frame in frames:
        packet = Ether(frame)
        bth = packet[BTH]
        destination = IPv6Address(f"::ffff:{packet[IP].dst}").packed + pack("!I", bth.dqpn)
        body = bytes(bth)[12 : -4 - bth.padcount]
        if bth.opcode == READ:
            assert unpack("!QII", body) == (0, 0, 16)
            receiver = destination
        elif bth.opcode == READ_RESPONSE:
            sender, challenge = destination, body[4:]
        elif bth.opcode == ATOMIC_ACKNOWLEDGE:
            assert body[4:] == opened[-1][1]
        elif bth.opcode != ACKNOWLEDGE:
            if bth.opcode in (FIRST, ONLY, ONLY_IMMEDIATE):
                reth, body, wire = body[:16], body[16:], b""
            if bth.opcode in (LAST_IMMEDIATE, ONLY_IMMEDIATE):
                assert body[:4] == bytes(4)
                body = body[4:]
            wire += body
            if bth.opcode not in (FIRST, MIDDLE):
                opened.append(unseal(key, challenge, sender + receiver, len(opened), reth, wire))
    for plain, _ in opened:
        print(plain[-8:].hex(), plain[:-8].hex())


main()
