# SPDX-License-Identifier: MIT
"""Tests `ethernet_port` against cocotbext-eth's MAC, with scapy's headers, ICRCs and checksums."""

import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise, product

import cocotb
from port_bench import GAP_BYTES, LINE, LINE_RATE, OWN_MAC, RX_LINES, Bench, lines_for
from port_frames import (
    ACKNOWLEDGE,
    CUSTOMER,
    PEER_MAC,
    SEND_ONLY,
    SERVICE,
    WRITE_ONLY,
    Host,
    Roce,
    check_frame,
    link_layers,
    plain_frame,
    transmit_frame,
)
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6
from scapy.packet import Raw
from scapy.utils import checksum

BROADCAST = b"\xff" * 6
GROUP = bytes.fromhex("01005e000001")
OTHER_MAC = bytes.fromhex("02000000aa02")
STRANGER = bytes.fromhex("02000000cc01")
ONE_TAG, TWO_TAGS = ((CUSTOMER, 5),), ((SERVICE, 4094), (CUSTOMER, 7))
TABLE = {
    0: Host("10.0.0.1", OWN_MAC),
    1: Host("255.255.255.254", OWN_MAC, ONE_TAG),
    3: Host("10.0.2.1", OTHER_MAC, TWO_TAGS),
    4: Host("fe80::1", OWN_MAC),
    7: Host("2001:db8::5", OTHER_MAC, ONE_TAG),
    15: Host("2001:db8::7", OWN_MAC, TWO_TAGS),
    # The same addresses again, with tags that give only a priority.
    9: Host("10.0.0.1", OWN_MAC, ((CUSTOMER, 0),)),
    10: Host("2001:db8::5", OWN_MAC, ((SERVICE, 0), (CUSTOMER, 5))),
}
# Both families, each with no tag, one and two.
SHAPES = (0, 1, 3, 4, 7, 15)
QUEUE = 512
BYTES_PER_CYCLE = 50
PREAMBLE = 8


async def start(dut) -> Bench:
    return await Bench.start(dut, {index: host.entry() for index, host in TABLE.items()})


def outgoing(index: int, length: int, *opcode: int) -> Roce:
    return Roce(TABLE[index], TABLE[index].peer(), length, *opcode)


def incoming(index: int, length: int, *opcode: int) -> Roce:
    return Roce(TABLE[index].peer(), TABLE[index], length, *opcode)


def looped(index: int, length: int, *opcode: int) -> Roce:
    return Roce(TABLE[index], TABLE[index], length, *opcode)


def send(bench: Bench, packet: Roce) -> Roce:
    packet.transmit(bench, next(index for index in TABLE if TABLE[index] == packet.source))
    return packet


def on_wire(side: str, frames: list[bytes]) -> Counter[str]:
    """The counters for frames that crossed the wire."""
    counters = Counter()
    for frame in frames:
        size = sum(len(frame) + 4 > bound for bound in (64, 127, 255, 511, 1023, 1518))
        counters.update({f"{side}_frames": 1, f"{side}_bytes": len(frame)})
        counters[f"{side}_sizes[{size}]"] += 1
        if frame[0] & 1:
            counters[f"{side}_broadcast" if frame[:6] == BROADCAST else f"{side}_multicast"] += 1
    return counters


def in_rdma(side: str, packets: list[Roce]) -> Counter[str]:
    length = sum(packet.length for packet in packets)
    return +Counter({f"rdma_{side}_packets": len(packets), f"rdma_{side}_bytes": length})


def check_all(bench: Bench, expected: list[Roce | bytes], strip: bool = False) -> None:
    for packet, source in zip(bench.take_packets(), expected, strict=True):
        if isinstance(source, Roce):
            source.check(packet, TABLE)
        else:
            check_frame(packet, source, strip)


async def fate(bench: Bench, frame: bytes, bad: bool = False) -> str:
    """Receives one frame, and names the path that it took or the counter of its loss."""
    bench.receive_at_once(frame, bad)
    await bench.settle()
    paths = ["frame" if packet["ethernet"] else "packet" for packet in bench.take_packets()]
    traffic = ("rx_frames", "rx_bytes", "rx_sizes", "rx_multicast", "rx_broadcast")
    traffic += ("rdma_rx_packets", "rdma_rx_bytes")
    losses = [name for name in bench.take_counters() if not name.startswith(traffic)]
    return " ".join(paths + losses)


def pause_frame(quanta: int) -> bytes:
    header = bytes.fromhex("0180c2000001") + PEER_MAC + bytes.fromhex("88080001")
    return (header + quanta.to_bytes(2)).ljust(60, b"\0")


def every_length(make) -> list[Roce]:
    """Packets that end at every place in a line, in every shape, and the extremes."""
    packets = [make(SHAPES[length % 6], length) for length in range(64)]
    for index in SHAPES:
        packets += [make(index, 4 * word + random.randrange(4), 0x0B) for word in range(16)]
        packets += [make(index, 0, SEND_ONLY), make(index, random.randrange(200, 1500))]
    packets += [make(15, 4096, 0x0B), make(0, 4095)]
    random.shuffle(packets)
    return packets


@cocotb.test()
async def packets_leave_as_scapy_builds_them(dut):
    bench = await start(dut)
    packets = [send(bench, packet) for packet in every_length(outgoing)]
    # The IPv4 header's sum carries twice for some of these.
    for traffic_class in range(0xBE, 0xCE):
        peer = Host("255.255.255.0", PEER_MAC)
        packet = Roce(TABLE[1], peer, 0, SEND_ONLY, hop_limit=0x7B, traffic_class=traffic_class)
        packets.append(send(bench, packet))
    await bench.settle()
    frames = [packet.wire() for packet in packets]
    assert bench.sent() == frames
    assert bench.take_counters() == on_wire("tx", frames) + in_rdma("tx", packets)
    assert not any(bench.marks)


@cocotb.test()
async def frames_get_their_tag_checksum_and_padding(dut):
    bench = await start(dut)
    frames = []
    for length in [*range(14, 14 + 2 * LINE), 251, 252, 507, 508, 1019, 1020, 1514, 1515, 9022]:
        frame = plain_frame(length, random.choice((PEER_MAC, GROUP, BROADCAST)))
        place = random.randrange(12, length - 1)
        summed = random.choice((None, (random.randint(0, place), place), (place, place)))
        frames.append(transmit_frame(bench, frame, random.choice((None, 0, 0xE123)), summed))
    # Fields that are split by the end of a line or by the tag.
    for tci, place in product((None, 1), (9, 10, 11, 12, 58, 59, 60, 62, 63, 64, 127)):
        summed = (random.choice((7, 8)), place)
        frames.append(transmit_frame(bench, plain_frame(129, PEER_MAC), tci, summed))
    # A checksum of zero, and the largest sum.
    for body in (b"\xff\xff" + bytes(84), b"\xff" * 9000):
        frames.append(transmit_frame(bench, plain_frame(14, PEER_MAC) + body, None, (14, 20)))
        assert frames[-1][20:22] == b"\xff\xff"

    # As Linux asks for it: the field holds the sum of the pseudo-header.
    segment = link_layers(PEER_MAC, OWN_MAC, ()) / IP(src="10.0.0.1", dst="10.0.0.2") / TCP()
    whole = bytes(segment / Raw(random.randbytes(333)))
    pseudo = checksum(whole[26:34] + b"\0\6" + (len(whole) - 34).to_bytes(2)) ^ 0xFFFF
    transmit_frame(bench, whole[:50] + pseudo.to_bytes(2) + whole[52:], None, (34, 50))
    frames.append(whole)

    await bench.settle()
    assert bench.sent() == frames
    assert bench.take_counters() == on_wire("tx", frames)


@cocotb.test()
async def a_slow_mac_gets_every_frame_without_a_gap(dut):
    bench = await start(dut)
    frames = []
    for lengths in [(0, 1, 30)] * 40 + [(100, 1000, 4096)] * 40:
        length = random.choice(lengths)
        if random.getrandbits(1):
            frames.append(send(bench, outgoing(random.choice(SHAPES), length)).wire())
        else:
            frame = plain_frame(20 + 2 * length, PEER_MAC)
            frames.append(transmit_frame(bench, frame, None, random.choice((None, (14, 16)))))
    bench.mac_tx.speed = LINE_RATE // 100
    while len(bench.marks) < len(frames):
        await bench.wait(random.randrange(100, 300))
        bench.mac_tx.speed = LINE_RATE // random.choice((1, 1, 2, 50))
    await bench.settle()
    assert bench.sent() == frames


@cocotb.test()
async def the_port_refuses_what_it_may_not_send(dut):
    bench = await start(dut)

    async def expect(frames: list[bytes], packets: list[Roce], **losses: int) -> None:
        await bench.settle()
        assert bench.sent() == frames
        assert bench.take_packets() == []
        counters = on_wire("tx", frames) + in_rdma("tx", packets) + Counter(losses)
        assert bench.take_counters() == counters

    outgoing(0, 300).transmit(bench, 0, drop=True)
    # An empty entry, two out of range, and one of the other family each way.
    for index, source in ((0, 2), (0, 16), (0, 128), (0, 4), (4, 0)):
        outgoing(index, 100).transmit(bench, source)
    packet = send(bench, outgoing(0, 100))
    await expect([packet.wire()], [packet])

    for index, overhead in ((0, 44), (15, 64)):
        bench.configure(mtu=1024 + overhead)
        packet = send(bench, outgoing(index, 1024, SEND_ONLY))
        send(bench, outgoing(index, 1025, SEND_ONLY))
        send(bench, looped(index, 1025, SEND_ONLY))
        frame = transmit_frame(bench, plain_frame(2000, PEER_MAC))
        await expect([packet.wire(), frame], [packet], tx_oversize=2)

    bench.configure(enabled=0)
    send(bench, outgoing(0, 100))
    send(bench, looped(0, 100))
    transmit_frame(bench, plain_frame(100))
    bench.receive(incoming(0, 10).wire())
    await expect([], [], tx_no_link=3)

    bench.configure()
    dut.link_i.value = 0
    packet = send(bench, outgoing(0, 100))
    transmit_frame(bench, plain_frame(100), 5, (14, 20))
    bench.receive(plain_frame(100))
    await expect([], [packet], tx_no_link=2)

    for fec in range(3):
        bench.configure(fec=fec)
        await bench.wait(1)
        assert dut.fec_o.value == (fec != 1)


@cocotb.test()
async def scapys_packets_arrive(dut):
    bench = await start(dut)
    # The filters do not apply to the transport, and nor does the flag for loopback.
    await bench.set_vlans(set())
    bench.configure(filter_vlans=1, strip_vlan=1, loopback=1)
    packets = every_length(incoming)
    # Tags that give only a priority, and the Ethernet address of another entry.
    for index, tags in ((0, ((CUSTOMER, 0),)), (1, ((CUSTOMER, 5), (SERVICE, 0))), (10, ONE_TAG)):
        packets.append(Roce(replace(TABLE[index].peer(), tags=tags), TABLE[index], 9))
    packets.append(Roce(TABLE[0].peer(), replace(TABLE[0], mac=OTHER_MAC), 9))
    frames = [packet.wire() + random.randbytes(random.choice((0, 0, 3, 130))) for packet in packets]

    for deliver in (bench.receive, bench.receive_at_once):
        for frame in frames:
            deliver(frame)
        await bench.settle()
        for packet, frame in zip(bench.packets, frames, strict=True):
            assert packet["lines"].startswith(frame)
        check_all(bench, packets)
        assert bench.take_counters() == on_wire("rx", frames) + in_rdma("rx", packets)


@cocotb.test()
async def malformed_packets_are_dropped_or_left_to_ethernet(dut):
    bench = await start(dut)
    bench.configure(promiscuous=1)

    def changed(index: int, layer: type, length: int = 8, **fields) -> bytes:
        layers = incoming(index, length, SEND_ONLY).layers()
        for name, value in fields.items():
            setattr(layers[layer], name, value)
        return bytes(layers)

    def on_network(index: int, *tags: tuple[int, int]) -> bytes:
        return Roce(replace(TABLE[index].peer(), tags=tags), TABLE[index], 8).wire()

    cases = {
        "packet": [changed(0, BTH, pkey=0x7FFF), changed(0, BTH, opcode=0xFF)],
        "rdma_rx_bad_icrc": [changed(0, BTH, icrc=1), changed(15, BTH, icrc=1, version=1)],
        "rdma_rx_invalid": [
            changed(0, BTH, version=1),
            changed(4, BTH, pkey=0xFFFE),
            changed(0, BTH, 0, padcount=1),
            changed(0, BTH, 12, opcode=WRITE_ONLY),
            changed(0, BTH, 4097),
            changed(0, IP, chksum=1),
            changed(0, IP, len=56),
            changed(4, IPv6, plen=28),
            changed(0, UDP, len=28),
            changed(0, Raw, load=b"odd"),
            changed(0, UDP, payload=Raw(bytes(12))),
            changed(0, BTH)[:-1],
            changed(15, BTH)[:68],
        ],
        "frame": [
            changed(0, UDP, dport=4790),
            changed(0, IP, dst="10.0.0.2"),
            changed(0, IP, flags="MF"),
            changed(0, IP, frag=1),
            changed(0, IP, proto=6),
            changed(0, IP, len=19),
            changed(0, IP, options=[IPOption_NOP()] * 4),
            changed(4, IPv6, nh=0),
            changed(4, IPv6, version=4),
            changed(4, IPv6, src="::ffff:10.0.0.2"),
            changed(4, IPv6, dst="::ffff:10.0.0.1"),
            changed(15, BTH)[:67],
            STRANGER + changed(0, BTH)[6:],
            bytes(6) + changed(0, BTH)[6:],
            on_network(0, *ONE_TAG),
            on_network(1),
            on_network(1, (SERVICE, 5)),
            on_network(3, *reversed(TWO_TAGS)),
            on_network(3, (SERVICE, 0), *TWO_TAGS),
        ],
    }
    for expected, frames in cases.items():
        for frame in frames:
            assert await fate(bench, frame) == expected, frame.hex()

    frame = incoming(3, 256, SEND_ONLY).wire()
    assert await fate(bench, frame, bad=True) == ""
    for mtu, expected in ((300, "packet"), (299, "rx_oversize")):
        bench.configure(mtu=mtu)
        assert await fate(bench, frame) == expected


@cocotb.test()
async def only_the_variant_fields_may_change_on_the_way(dut):
    bench = await start(dut)
    for index in (1, 4, 15):
        packet = incoming(index, 5, ACKNOWLEDGE)
        frame, ip, udp = packet.wire(), packet.ip_start, packet.udp_start
        # IPv4's are left out, since its header's checksum covers them.
        variant = {*range(6, 12), udp + 6, udp + 7, udp + 12}
        variant |= set() if packet.source.ipv4 else {ip, ip + 1, ip + 2, ip + 3, ip + 7}
        frames = [frame[:at] + bytes([frame[at] ^ 4]) + frame[at + 1 :] for at in range(len(frame))]
        for damaged in frames:
            bench.receive_at_once(damaged)
        await bench.settle()
        passed = [it["lines"][: len(frame)] for it in bench.take_packets() if not it["ethernet"]]
        assert passed == [frames[at] for at in sorted(variant)]


@cocotb.test()
async def frames_arrive_with_their_sum(dut):
    bench = await start(dut)
    for strip, deliver in ((0, bench.receive), (1, bench.receive_at_once)):
        bench.configure(strip_vlan=strip)
        frames = [
            plain_frame(length, OWN_MAC, random.choice(((), ONE_TAG, TWO_TAGS)))
            for length in [*range(22, 22 + 2 * LINE), 251, 252, 507, 508, 1019, 1020, 1514, 1515]
        ]
        frames += [plain_frame(14), plain_frame(18, BROADCAST, ONE_TAG)]
        frames += [plain_frame(14) + body for body in (bytes(46), b"\xff" * 9000)]
        random.shuffle(frames)
        for frame in frames:
            deliver(frame)
        await bench.settle()
        assert not any(packet["ipv4"] or packet["ipv6"] for packet in bench.packets)
        check_all(bench, frames, strip)
        assert bench.take_counters() == on_wire("rx", frames)

        for ip, tags, cut in product((IP, IPv6), ((), ONE_TAG, ONE_TAG * 2, TWO_TAGS), (0, 1)):
            source = TABLE[0 if ip is IP else 4].address
            frame = bytes(link_layers(OWN_MAC, PEER_MAC, tags) / ip(src=source, dst=source) / TCP())
            bench.receive(frame[: len(frame) - cut])
            await bench.settle()
            [packet] = bench.take_packets()
            visible = not cut and tags != TWO_TAGS and len(tags) <= 1 + strip
            assert (packet["ipv4"], packet["ipv6"]) == (
                visible and ip is IP,
                visible and ip is IPv6,
            )
        bench.take_counters()


@cocotb.test()
async def the_filters_choose_frames(dut):
    bench = await start(dut)
    listed = {0: OTHER_MAC, 63: GROUP}
    other_group = GROUP[:5] + b"\2"
    addresses = [OWN_MAC, BROADCAST, OTHER_MAC, GROUP, other_group, STRANGER, bytes(6)]
    for settings, count in (
        ({}, 2),
        ({"addresses": listed}, 4),
        ({"addresses": listed, "all_multicast": 1}, 5),
        ({"promiscuous": 1}, 7),
    ):
        bench.configure(**settings)
        fates = [await fate(bench, plain_frame(60, address)) for address in addresses]
        assert fates == ["frame"] * count + ["rx_filtered"] * (7 - count)

    allowed = {1, 31, 32, 2049, 4095}
    await bench.set_vlans(allowed)
    bench.configure(filter_vlans=1, promiscuous=1)
    for vlan in [*allowed, 0, 2, 30, 33, 2048, 4094]:
        expected = "frame" if vlan in allowed | {0} else "rx_filtered"
        assert await fate(bench, plain_frame(60, OWN_MAC, [(CUSTOMER, vlan)])) == expected
    assert await fate(bench, plain_frame(60, OWN_MAC, [(SERVICE, 2)])) == "frame"

    bench.configure(mtu=100, strip_vlan=1)
    for tags in ((), ONE_TAG, TWO_TAGS, ONE_TAG * 3):
        longest = 114 + 4 * min(len(tags), 2)
        assert await fate(bench, plain_frame(longest, OWN_MAC, tags)) == "frame"
        assert await fate(bench, plain_frame(longest + 1, OWN_MAC, tags)) == "rx_oversize"
    for length, tags in ((0, ()), (13, ()), (17, ONE_TAG), (21, ONE_TAG * 2)):
        assert await fate(bench, plain_frame(length, OWN_MAC, tags)) == "rx_undersize"


@cocotb.test()
async def garbage_leaves_the_frames_around_it_alone(dut):
    bench = await start(dut)
    expected, losses = [], Counter()
    for turn in range(300):
        kind = random.randrange(6)
        if turn in (100, 200):
            bench.receive_at_once(plain_frame(9015 if turn == 100 else 20_000))
            losses["rx_oversize"] += 1
        elif kind == 0:
            bench.receive_at_once(random.randbytes(random.randrange(14)))
            losses["rx_undersize"] += 1
        elif kind == 1:
            bench.receive_at_once(random.randbytes(random.randrange(22, 300)))
            losses["rx_filtered"] += 1
        elif kind == 2:
            bench.receive_at_once(plain_frame(random.randrange(300)), bad=True)
        elif kind == 3:
            packet = incoming(random.choice(SHAPES), random.randrange(8, 100))
            frame = packet.wire()
            bench.receive_at_once(frame[: random.randrange(packet.udp_start + 6, len(frame))])
            losses["rdma_rx_invalid"] += 1
        elif kind == 4:
            expected.append(plain_frame(random.randrange(14, 130)))
            bench.receive_at_once(expected[-1])
        else:
            expected.append(incoming(random.choice(SHAPES), random.choice((0, 1, 70))))
            bench.receive_at_once(expected[-1].wire())
    while bench.is_receiving():
        await bench.wait(random.randrange(1, 30))
        bench.mac_rx.stream.pause = True
        await bench.wait(random.randrange(1, 4))
        bench.mac_rx.stream.pause = False
    await bench.settle()
    check_all(bench, expected)
    assert {name: bench.counters[name] for name in losses} == losses


@cocotb.test()
async def a_full_buffer_drops_whole_frames(dut):
    bench = await start(dut)
    bench.freeing = False
    frames = [plain_frame(128 * LINE) for _ in range(RX_LINES // 128 - 1)]
    # The first of these is a byte too long for the rest, and the second fills it.
    for frame in [*frames, plain_frame(128 * LINE + 1), last := plain_frame(128 * LINE)]:
        bench.receive_at_once(frame)
    bench.receive_at_once(incoming(0, 0, SEND_ONLY).wire())
    await bench.until(lambda: bench.counters["rx_no_buffer"] == 2)

    # Room that appears within a frame does not save it.
    bench.receive_at_once(plain_frame(9000) + bytes(14))
    bench.freeing = True
    await bench.settle()
    check_all(bench, [*frames, last])
    assert bench.counters["rx_no_buffer"] == 3
    assert bench.counters["rdma_rx_packets"] == 0

    bench.receive(frames[0])
    await bench.settle()
    check_all(bench, frames[:1])


@cocotb.test()
async def looped_frames_wait_for_room_unless_the_transport_is_held(dut):
    bench = await start(dut)
    bench.taking = False
    frames = [plain_frame(14) + number.to_bytes(2) for number in range(QUEUE)]
    for frame in frames[: QUEUE // 2 + 1]:
        bench.receive_at_once(frame)
    await bench.settle()
    first = send(bench, looped(0, 100))
    await bench.wait(100)
    assert not dut.tx_drained_o.value

    dut.hold_i.value = 1
    await bench.until(lambda: dut.tx_drained_o.value)
    await bench.wait(1)
    assert bench.counters["rdma_rx_packets"] == 1
    for frame in frames[QUEUE // 2 + 1 :]:
        bench.receive_at_once(frame)
    await bench.settle()
    send(bench, looped(0, 100))
    await bench.settle()
    assert bench.counters["rx_no_buffer"] == 2
    dut.hold_i.value = 0
    bench.taking = True
    await bench.settle()
    check_all(bench, [*frames[: QUEUE // 2 + 1], first, *frames[QUEUE // 2 + 1 : -1]])

    # Likewise for the buffer's lines.
    bench.freeing = False
    frames = [plain_frame(128 * LINE) for _ in range(RX_LINES // 256)] + [plain_frame(60)]
    for frame in frames:
        bench.receive_at_once(frame)
    await bench.until(lambda: not bench.is_receiving())
    second = send(bench, looped(4, 100))
    await bench.wait(100)
    assert not dut.tx_drained_o.value
    bench.freeing = True
    await bench.settle()
    check_all(bench, [*frames, second])


@cocotb.test()
async def own_addresses_are_looped_back(dut):
    bench = await start(dut)
    dut.link_i.value = 0
    packets = [looped(index, random.randrange(200)) for index in SHAPES]
    packets.append(Roce(TABLE[0], replace(TABLE[0], mac=STRANGER), 0, SEND_ONLY))
    packets.append(Roce(TABLE[7], TABLE[10], 1000))
    packets.append(Roce(TABLE[0], Host("10.0.0.9", OTHER_MAC), 10))
    neighbour = packets[-1].destination
    bench.set_gid(12, neighbour.entry())
    for packet in packets:
        send(bench, packet)
    await bench.settle()
    for packet, source in zip(bench.take_packets(), packets, strict=True):
        source.check(packet, TABLE | {12: neighbour})
    assert bench.take_counters() == in_rdma("tx", packets) + in_rdma("rx", packets)

    # An own address on another network, or behind another next hop, is someone else's.
    dut.link_i.value = 1
    packets = [Roce(TABLE[0], TABLE[1], 8), Roce(TABLE[0], replace(neighbour, mac=PEER_MAC), 8)]
    frames = [send(bench, packet).wire() for packet in packets]
    await bench.settle()
    assert bench.sent() == frames
    bench.take_counters()

    # The flag turns the Ethernet QPs' frames back, whatever they hold, in place of the wire's.
    bench.configure(loopback=1)
    frames = [transmit_frame(bench, it) for it in (plain_frame(20), incoming(0, 99).wire())]
    transmit_frame(bench, plain_frame(60, STRANGER))
    packet = send(bench, outgoing(0, 8))
    bench.receive(ignored := plain_frame(60))
    await bench.settle()
    check_all(bench, frames)
    assert bench.sent() == [packet.wire()]
    counters = on_wire("rx", [ignored]) + on_wire("tx", [packet.wire()]) + in_rdma("tx", [packet])
    assert bench.take_counters() == counters + Counter(rx_filtered=1)


@cocotb.test()
async def looped_frames_cost_the_wire_none(dut):
    bench = await start(dut)
    bench.configure(loopback=1)
    # Jumbo frames compete with a wire that has a beat in every cycle.
    packets = [incoming(0, random.choice((0, 0, 100, 1024))) for _ in range(20)] * 10
    for frame in [packet.wire() for packet in packets[:20]] * 10:
        bench.receive_at_once(frame)
    frames = [transmit_frame(bench, plain_frame(length)) for length in (60, 5000, 9014, 60, 9014)]
    await bench.settle()
    arrived = bench.take_packets()
    for packet, source in zip([it for it in arrived if not it["ethernet"]], packets, strict=True):
        source.check(packet, TABLE)
    for packet, frame in zip([it for it in arrived if it["ethernet"]], frames, strict=True):
        check_frame(packet, frame)
    assert sum(packet["ethernet"] for packet in arrived[:150]) >= 3


@cocotb.test()
async def pause_frames_hold_the_wire_back(dut):
    bench = await start(dut)

    async def delay(quanta: int) -> int:
        assert len(bench.sent()) <= 1
        bench.receive(pause_frame(quanta))
        await bench.until(lambda: bench.take_counters().get("rx_pause"))
        began = bench.cycle
        transmit_frame(bench, plain_frame(60))
        await bench.settle()
        return bench.times["began"][-1] - began

    bench.configure(promiscuous=1)
    assert await delay(1000) < 30
    bench.configure(promiscuous=1, obey_pause=1)
    assert abs(await delay(1000) - 1280) <= 2
    bench.take_counters()
    assert await fate(bench, pause_frame(0xFFFF), bad=True) == ""
    assert await fate(bench, pause_frame(0).replace(b"\x88\x08\0\1", b"\x88\x08\1\1")) == ""
    bench.sent()

    # A frame that has begun goes on. The next waits for a pause of zero, or to be discarded.
    for ending in ("zero", "discard"):
        frames = [transmit_frame(bench, plain_frame(4000)), send(bench, outgoing(0, 9)).wire()]
        await bench.until(lambda: dut.tx_tvalid_o.value)
        bench.receive(pause_frame(0xFFFF))
        await bench.wait(300)
        assert bench.sent() == frames[:1]
        assert not dut.tx_drained_o.value
        if ending == "discard":
            dut.discard_tx_i.value = 1
            await bench.until(lambda: dut.tx_drained_o.value, 10)
            assert not dut.idle_o.value
        bench.receive(pause_frame(0))
        await bench.settle()
        assert bench.sent() == (frames[1:] if ending == "zero" else [])
        assert bench.take_counters().get("tx_no_link", 0) == (ending == "discard")
    assert bench.take_packets() == []


@cocotb.test()
async def a_reset_may_come_at_any_time(dut):
    bench = await start(dut)
    aborted = 0
    for moment in range(0, 90, 3):
        bench.mac_tx.speed = LINE_RATE // random.choice((1, 10))
        first = len(bench.marks)
        frames = [send(bench, outgoing(0, 900)).wire()]
        send(bench, looped(4, 900))
        frames.append(transmit_frame(bench, plain_frame(700), 1, (14, 20)))
        # Every line of it would pass for the start of a frame.
        bench.receive(plain_frame(LINE) * 75)
        await bench.wait(4 + moment)
        await bench.clear(random.choice((1, 2, 9)))
        await bench.wait(1)
        assert dut.tx_drained_o.value
        bench.take_packets()
        bench.take_counters()

        bench.mac_tx.speed = LINE_RATE
        after, arrival = send(bench, outgoing(7, 70)), incoming(1, 70)
        bench.receive(arrival.wire())
        await bench.settle()
        *before, last = bench.sent()
        assert last == after.wire()
        assert not bench.marks[-1]
        for frame, whole, bad in zip(before, frames, bench.marks[first:], strict=False):
            assert whole.startswith(frame[:-LINE]) if bad else frame == whole
            aborted += bad
        check_all(bench, [arrival])
        counters = on_wire("tx", [last]) + in_rdma("tx", [after]) + in_rdma("rx", [arrival])
        assert bench.take_counters() == counters + on_wire("rx", [arrival.wire()])
    assert aborted >= 3


@cocotb.test()
async def it_is_fast_enough(dut):
    bench = await start(dut)
    times = bench.times

    for length in (64, 4096):
        send(bench, outgoing(0, length, WRITE_ONLY))
        bench.receive(incoming(0, length, WRITE_ONLY).wire())
        await bench.settle()
        out = times["began"][-1] - times["accepted"][-1]
        back = times["queued"][-1] - times["arrived"][-1]
        cocotb.log.info(f"{length} B: {out} cycles to the first beat, {back} from the last")
        assert out <= 17
        assert back <= 13

    async def period(count: int, transmit) -> float:
        bench.offering = False
        transmit()
        await bench.until(bench.is_loaded)
        for _ in range(count - 1):
            transmit()
        bench.offering = True
        await bench.settle()
        starts = times["began"][-count // 2 :]
        return (starts[-1] - starts[0]) / (len(starts) - 1)

    small = await period(20, lambda: send(bench, outgoing(0, 64, WRITE_ONLY)))
    cocotb.log.info(f"a WRITE of 64 B every {small:.1f} cycles")
    assert max(b - a for a, b in pairwise(times["accepted"][-20:])) <= 6

    for length, transmit in (
        (4154, lambda: send(bench, outgoing(0, 4096, SEND_ONLY))),
        (1514, lambda: transmit_frame(bench, plain_frame(1514), None, (34, 50))),
        (9014, lambda: transmit_frame(bench, plain_frame(9014), None, (34, 50))),
    ):
        cycles = await period(10, transmit)
        wire = (PREAMBLE + length + GAP_BYTES) / BYTES_PER_CYCLE
        cocotb.log.info(f"{length} B every {cycles:.1f} cycles, where the wire needs {wire:.1f}")
        assert lines_for(length) <= cycles <= wire + 0.5
