#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The hash that reaches the stack equals that of Microsoft's RSS verification suite.

The second card of rig solo sends the suite's packets to the first, as raw frames.
"""

import ctypes
import ipaddress
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

NETIF = os.environ["NETIF"]
KEY = "6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa"

# Source, its port, destination, its port, the hash of the addresses, and the hash with the ports.
VECTORS = """
66.9.149.187 2794 161.142.100.80 1766 323e8fc2 51ccc178
199.92.111.2 14230 65.69.140.83 4739 d718262a c626b0ea
24.19.198.95 12898 12.22.207.184 38024 d2d0a5de 5c2b394a
38.27.205.30 48228 209.142.163.6 2217 82989176 afc7327f
153.39.163.191 44251 202.188.127.2 1303 5d1809c5 10e828a2
3ffe:2501:200:1fff::7 2794 3ffe:2501:200:3::1 1766 2cc18cd5 40207d3d
3ffe:501:8::260:97ff:fe40:efab 14230 ff02::1 4739 0f0c461c dde51bbf
3ffe:1900:4545:3:200:f8ff:fe21:67cf 44251 fe80::200:f8ff:fe21:67cf 38024 4b61e985 02d1feef
"""

EXPERIMENTAL_PROTOCOL = 253
TIMEOUT_SECONDS = 10
SO_ATTACH_FILTER = 26
LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
SKF_AD_RXHASH = 0xFFFFF000 + 32


def ethtool(*words):
    return subprocess.check_output(["ethtool", words[0], NETIF, *words[1:]], text=True)


def peer_socket():
    """A packet socket on the second card."""
    with open("/proc/self/ns/net") as here, open("/run/netns/peer") as there:
        os.setns(there, os.CLONE_NEWNET)
        sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        sender.bind((NETIF, 0))
        os.setns(here, os.CLONE_NEWNET)
    return sender


def frame(source, destination, protocol, ports):
    """A frame to the first card. No checksum is right, so the stack drops it after the capture."""
    payload = struct.pack("!HH8xB7x", *ports, 5 << 4)
    if source.version == 4:
        header = struct.pack("!HBxH4xBB2x", socket.ETHERTYPE_IP, 0x45, 40, 1, protocol)
    else:
        header = struct.pack("!HB3xHBB", socket.ETHERTYPE_IPV6, 0x60, len(payload), protocol, 1)
    mac = bytes.fromhex(Path(f"/sys/class/net/{NETIF}/address").read_text().replace(":", ""))
    return mac + bytes([2, 0, 0, 0, 0, 1]) + header + source.packed + destination.packed + payload


def arrives_with_hash(sender, data, expected):
    instructions = [
        (LOAD_WORD, 0, 0, SKF_AD_RXHASH),
        (JUMP_IF_EQUAL, 0, 1, expected),
        (RETURN, 0, 0, len(data)),
        (RETURN, 0, 0, 0),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as listener:
        listener.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)
        listener.bind((NETIF, socket.ETH_P_ALL))
        listener.settimeout(TIMEOUT_SECONDS)
        sender.send(data)
        try:
            return listener.recv(len(data)) == data
        except TimeoutError:
            return False


def results():
    with peer_socket() as sender:
        for line in VECTORS.strip().splitlines():
            source, source_port, destination, destination_port, *hashes = line.split()
            addresses = [ipaddress.ip_address(address) for address in (source, destination)]
            ports = int(source_port), int(destination_port)
            protocols = EXPERIMENTAL_PROTOCOL, socket.IPPROTO_TCP
            for protocol, expected in zip(protocols, hashes, strict=True):
                data = frame(*addresses, protocol, ports)
                passed = arrives_with_hash(sender, data, int(expected, 16))
                yield passed, f"protocol {protocol} from {source} hashes to {expected}"


def main():
    words = ethtool("-x").split()
    old_key = words[words.index("key:") + 1]
    ethtool("-X", "hkey", bytes.fromhex(KEY).hex(":"))
    try:
        outcomes = list(results())
    finally:
        ethtool("-X", "hkey", old_key)
    print(f"KTAP version 1\n1..{len(outcomes)}")
    for number, (passed, name) in enumerate(outcomes, 1):
        print("ok" if passed else "not ok", number, name)
    return not all(passed for passed, _ in outcomes)


if __name__ == "__main__":
    sys.exit(main())
