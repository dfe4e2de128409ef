#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The two ends of xsk.sh.

xsk.py answer INTERFACE CHUNK_SIZE
    Binds an AF_XDP socket to queue 0 without copies, and prints "ready". It sends each frame back
    from the buffer that it came in, with the payload reversed, until the interface goes away.

xsk.py ask INTERFACE ADDRESS COUNT
    Sends frames of many lengths through a packet socket, and checks each answer. With a count of 0
    it sends until it is killed, and checks nothing.
"""

import ctypes
import errno
import itertools
import mmap
import random
import select
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

AF_XDP, SOL_XDP = 44, 283
MMAP_OFFSETS, RX_RING, TX_RING, UMEM_REG, FILL_RING, COMPLETION_RING, STATISTICS, OPTIONS = range(
    1, 9
)
ZEROCOPY, NEED_WAKEUP = 1 << 2, 1 << 3
OPTION_ZEROCOPY = 1
# Each ring's option, its place for mmap, and the layout of its entries, in the kernel's order.
RINGS = [
    (RX_RING, 0, "QII"),
    (TX_RING, 0x80000000, "QII"),
    (FILL_RING, 0x100000000, "Q"),
    (COMPLETION_RING, 0x180000000, "Q"),
]
# Fewer than the card's ring takes, and few enough for every ring to go round many times.
CHUNKS = 64
WINDOW = 16
# In frames a second. A debug kernel in an emulated guest does little else if it gets more.
UNCHECKED_RATE = 200
ETHER_TYPE = 0x88B5
HEADER = 14
PATIENCE_SECONDS = 120


class Ring:
    def __init__(self, sock, place, layout, offsets):
        producer, consumer, self.start, _ = offsets
        self.entry = struct.Struct(layout)
        self.memory = mmap.mmap(sock.fileno(), self.start + CHUNKS * self.entry.size, offset=place)
        # Each index must be written with a single store.
        self.words = memoryview(self.memory).cast("I")
        self.producer, self.consumer = producer // 4, consumer // 4

    def place(self, word):
        return self.start + self.words[word] % CHUNKS * self.entry.size

    def put(self, *fields):
        self.entry.pack_into(self.memory, self.place(self.producer), *fields)
        self.words[self.producer] += 1

    def take_all(self):
        while self.words[self.consumer] != self.words[self.producer]:
            fields = self.entry.unpack_from(self.memory, self.place(self.consumer))
            self.words[self.consumer] += 1
            yield fields


def bind(interface, umem, chunk_size):
    sock = socket.socket(AF_XDP, socket.SOCK_RAW)
    start = ctypes.addressof(ctypes.c_char.from_buffer(umem))
    sock.setsockopt(SOL_XDP, UMEM_REG, struct.pack("QQII", start, len(umem), chunk_size, 0))
    for option, _, _ in RINGS:
        sock.setsockopt(SOL_XDP, option, CHUNKS)
    offsets = struct.iter_unpack("4Q", sock.getsockopt(SOL_XDP, MMAP_OFFSETS, 128))
    rings = [
        Ring(sock, place, layout, at) for (_, place, layout), at in zip(RINGS, offsets, strict=True)
    ]
    index = socket.if_nametoindex(interface)
    address = struct.pack("HHIII", AF_XDP, ZEROCOPY | NEED_WAKEUP, index, 0, 0)
    if ctypes.CDLL(None, use_errno=True).bind(sock.fileno(), address, len(address)) != 0:
        sys.exit(f"cannot bind: {errno.errorcode[ctypes.get_errno()]}")
    assert sock.getsockopt(SOL_XDP, OPTIONS) & OPTION_ZEROCOPY
    key, value = ["0"] * 4, map(str, struct.pack("I", sock.fileno()))
    update = ["bpftool", "map", "update", "name", "scenic_sockets", "key", *key, "value", *value]
    subprocess.run(update, pass_fds=[sock.fileno()], check=True)
    return sock, rings


def answer_to(frame):
    return frame[6:12] + frame[:6] + frame[12:HEADER] + frame[HEADER:][::-1]


def answer(interface, chunk_size):
    umem = mmap.mmap(-1, CHUNKS * chunk_size)
    sock, (received, to_send, fill, sent) = bind(interface, umem, chunk_size)
    for address in range(0, len(umem), chunk_size):
        fill.put(address)
    print("ready", flush=True)
    waiter = select.poll()
    waiter.register(sock, select.POLLIN)
    while sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != errno.ENETDOWN:
        for (address,) in sent.take_all():
            fill.put(address)
        # This also wakes the driver. Nothing but time ends it once a frame has been sent.
        waiter.poll(100)
        for address, length, _ in received.take_all():
            umem[address : address + length] = answer_to(umem[address : address + length])
            to_send.put(address, length, 0)
    _, bad_receives, bad_sends = struct.unpack("3Q", sock.getsockopt(SOL_XDP, STATISTICS, 24))
    assert (bad_receives, bad_sends) == (0, 0)


def ask(interface, destination, count):
    sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    sock.bind((interface, ETHER_TYPE))
    sock.settimeout(PATIENCE_SECONDS)
    source = Path(f"/sys/class/net/{interface}/address").read_text().strip()
    header = bytes.fromhex((destination + source).replace(":", "")) + ETHER_TYPE.to_bytes(2)
    chance = random.Random(count)
    lengths = itertools.chain([46, 1500], iter(lambda: chance.randint(46, 1500), None))
    frames = (header + chance.randbytes(length) for length in lengths)
    while count == 0:
        sock.send(next(frames))
        time.sleep(1 / UNCHECKED_RATE)
    for window in itertools.batched(itertools.islice(frames, count), WINDOW, strict=False):
        for frame in window:
            sock.send(frame)
        for frame in window:
            assert sock.recv(2048) == answer_to(frame), f"the answer to {len(frame)} bytes differs"


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["answer", interface, chunk_size]:
            answer(interface, int(chunk_size))
        case ["ask", interface, destination, count]:
            ask(interface, destination, int(count))
        case _:
            sys.exit(__doc__)
