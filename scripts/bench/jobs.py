# SPDX-License-Identifier: MIT
"""What is measured, and how each tool's output is read."""

import re
from collections.abc import Callable
from dataclasses import dataclass

CARD = "pair"
FOUR_CARDS = "quad"
BASELINES = ("virtio", "igb")
NATIVE = "host"
"""Stands for a rig in jobs that need no guest."""
RIGS = (CARD, *BASELINES, FOUR_CARDS, NATIVE)
"""The figures of all but the baselines count as the card's."""

# Leaves room for RoCE's headers around its largest payload, 4096 bytes.
RDMA_MTU = 4200
ETHERNET_MTU = 1500
KIB = 1024
MIB = 1024 * KIB
BANDWIDTH_SIZES = (64, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB)
LATENCY_SIZES = (64, KIB, 4 * KIB, 16 * KIB, 64 * KIB)
REGION_SIZES = (4 * KIB, 64 * KIB, 2 * MIB, 32 * MIB, 512 * MIB)
MEASURED_SECONDS = 2
PROGRAMS = "scripts/bench/programs"
PERFTEST = "client-server 18515 {program} --CPU-freq --size {size}"

Figures = dict[str, float]
"""The first is the job's headline."""


@dataclass(frozen=True)
class Job:
    name: str
    unit: str
    command: str
    read: Callable[[str], Figures]
    """Raises ValueError if the output holds no result."""
    mtu: int = RDMA_MTU
    target: float | None = None
    """How many times better than its yardstick the card should be."""
    yardstick: str | None = None
    """The name of another job on the card. By default it is the better baseline."""
    counted: bool = False
    """Whether QEMU counts guest A's instructions, which takes a boot of its own."""
    bound: float | None = None
    """A figure that the card should reach, where there is nothing to compare with."""
    rigs: tuple[str, ...] = (CARD, *BASELINES)
    seconds: int = 300
    """How long its command may take."""

    @property
    def less_is_better(self) -> bool:
        return self.unit in (
            "µs",
            "CPU µs",
            "µs a page",
            "instructions",
            "drops",
            "% of a core",
            "% of a step",
        )


def numbers(pattern: str, output: str) -> list[float]:
    if match := re.search(pattern, output, re.MULTILINE):
        return [float(word) for word in match[1].split()]
    raise ValueError("no result")


def _perftest_row(output: str) -> list[float]:
    return numbers(r"^ *(\d+(?:[ \t]+[\d.]+){4,})[ \t]*$", output)


def _read_bandwidth(output: str) -> Figures:
    # The column of bits has too few digits for the baselines.
    size, _, _, _, mega_messages = _perftest_row(output)
    return {"value": mega_messages * size * 8}


def _read_rate(output: str) -> Figures:
    return {"value": _perftest_row(output)[-1] * 1e6}


def _read_latency(output: str) -> Figures:
    _, _, _, _, median, _, _, p99, p999 = _perftest_row(output)
    return {"value": median, "p99": p99, "p99.9": p999}


def _read_iperf3(output: str) -> Figures:
    return {"value": numbers(r"([\d.]+) Mbits/sec.*receiver", output)[0]}


def _read_ping(output: str) -> Figures:
    return {"value": numbers(r"^rtt .* = [\d.]+/([\d.]+)/", output)[0] * 1000}


def _read_number(output: str) -> Figures:
    return {"value": numbers(r"^([\d.]+)$", output)[0]}


def _read_share_of_loop(output: str) -> Figures:
    return {"value": numbers(r"([\d.]+) of the loop", output)[0]}


def job_name(program: str, size: int) -> str:
    if size >= MIB:
        return f"{program}, {size // MIB} MiB"
    return f"{program}, {size // KIB} KiB" if size >= KIB else f"{program}, {size} B"


def _timed(program: str, size: int, margin: int = 0) -> str:
    times = f" --duration {MEASURED_SECONDS + 2 * margin} --margin {margin}"
    return PERFTEST.format(program=program, size=size) + times


def _bandwidth(program: str, size: int, target: float | None) -> Job:
    command = _timed(program, size)
    return Job(job_name(program, size), "Mbit/s", command, _read_bandwidth, target=target)


def _latency(program: str, size: int, target: float | None = None) -> Job:
    command = PERFTEST.format(program=program, size=size) + " --iters 1000"
    return Job(job_name(program, size), "µs", command, _read_latency, target=target)


def _registration(size: int) -> Job:
    name, command = job_name("ibv_reg_mr", size), f"build/bench/register {size}"
    if size != max(REGION_SIZES):
        return Job(name, "µs a page", command, _read_number)
    yardstick = job_name("ibv_reg_mr", 2 * MIB)
    return Job(name, "µs a page", command, _read_number, target=1, yardstick=yardstick)


def _nvme(size: int) -> Job:
    return Job(job_name("NVMe-oF reads", size), "IO/s", f"{PROGRAMS}/nvme {size}", _read_number)


def _tcp(name: str, streams: int) -> list[Job]:
    command = f"{PROGRAMS}/tcp {streams}"
    return [
        Job(name, "Mbit/s", command, _read_iperf3, ETHERNET_MTU, target=1.2),
        Job(
            f"{name}, no buffer",
            "drops",
            command,
            _read_number,
            ETHERNET_MTU,
            bound=0,
            rigs=(CARD,),
        ),
    ]


def _tcp_instructions(name: str, option: str) -> Job:
    command = f"{PROGRAMS}/tcp-instructions {option}"
    return Job(
        name,
        "instructions",
        command,
        _read_number,
        ETHERNET_MTU,
        target=1,
        rigs=(CARD, "virtio"),
        counted=True,
    )


def _instructions(name: str, operation: str, bound: float | None) -> Job:
    command = f"{PROGRAMS}/instructions {operation}"
    return Job(name, "instructions", command, _read_number, bound=bound, rigs=(NATIVE,))


def _time_and_processor(name: str, command: str, rival: str | None = None) -> list[Job]:
    """Two jobs that read one run."""

    def job(figure: str, unit: str) -> Job:
        def read(output: str) -> Figures:
            return {"value": numbers(rf"^{figure} ([\d.]+)$", output)[0]}

        yardstick = rival and f"{rival}, {figure}"
        return Job(
            f"{name}, {figure}", unit, command, read, yardstick=yardstick, rigs=(FOUR_CARDS,)
        )

    return [job("time", "µs"), job("processor", "CPU µs")]


def _offloaded(work: str) -> list[Job]:
    command, rival = f"{PROGRAMS}/offload.py {work}", f"{work} by the host"
    return [
        *_time_and_processor(rival, f"{command} host"),
        *_time_and_processor(f"{work} by the card", f"{command} card", rival),
    ]


JOBS = [
    *(_bandwidth("ib_write_bw", s, 100 if s == 64 * KIB else None) for s in BANDWIDTH_SIZES),
    _bandwidth("ib_read_bw", 64 * KIB, 100),
    _bandwidth("ib_send_bw", 64 * KIB, 100),
    Job("ib_write_bw, 64 B, rate", "msg/s", _timed("ib_write_bw", 64), _read_rate, target=200),
    Job(
        "ib_write_bw, 64 KiB, 4096 QPs",
        "Mbit/s",
        # The margin leaves out the model's first touch of each page.
        _timed("ib_write_bw", 64 * KIB, margin=1) + " --qp 4096 --tx-depth 2 --cq-mod 1",
        _read_bandwidth,
        target=0.7,
        yardstick=job_name("ib_write_bw", 64 * KIB),
        rigs=(CARD,),
    ),
    *(_latency("ib_read_lat", size, 100 if size == 4 * KIB else None) for size in LATENCY_SIZES),
    _latency("ib_write_lat", 64),
    _latency("ib_send_lat", 64),
    _nvme(4 * KIB),
    _nvme(128 * KIB),
    *(_registration(size) for size in REGION_SIZES),
    *_tcp("iperf3, one stream", 1),
    *_tcp("iperf3, eight streams", 8),
    _tcp_instructions("iperf3, each MiB sent", ""),
    _tcp_instructions("iperf3, each MiB received", "--reverse"),
    Job(
        "ping",
        "µs",
        # With an interval of 10 ms or less, ping would spin between its packets.
        "ping -q -c 3 -A $REMOTE_V4 >/dev/null; ping -q -c 500 -i 0.02 $REMOTE_V4",
        _read_ping,
        ETHERNET_MTU,
        target=1,
    ),
    Job("pktgen, 64 B", "frames/s", f"{PROGRAMS}/packet-rate", _read_number, ETHERNET_MTU),
    Job(
        "the model, idle",
        "% of a core",
        f"{PROGRAMS}/idle-load",
        _read_number,
        ETHERNET_MTU,
        bound=1,
        rigs=(CARD,),
    ),
    Job(
        "the model alone, 64 KiB writes",
        "of a bare loop",
        "cargo bench --quiet --package scenic-card",
        _read_share_of_loop,
        bound=0.5,
        rigs=(NATIVE,),
    ),
    *_offloaded("allreduce"),
    *_offloaded("broadcast"),
    *_offloaded("partition"),
    *_time_and_processor("wait by event", "build/bench/waiting event"),
    *_time_and_processor("wait by counter", "build/bench/waiting counter", "wait by event"),
    _instructions("post_send, SEND", "send", 100),
    _instructions("post_send, WRITE", "write", 100),
    _instructions("post_send, READ", "read", 100),
    _instructions("post_send, WRITE, pushed", "push", 100),
    _instructions("poll_cq, each of 16 CQEs", "poll", 60),
    _instructions("poll_cq, a lone CQE", "poll-one", None),
]
