# SPDX-License-Identifier: MIT
"""What is measured, and how each tool's output is read."""

import re
from collections.abc import Callable
from dataclasses import dataclass

CARD = "pair"
BASELINES = ("virtio", "igb")

# Leaves room for RoCE's headers around its largest payload, 4096 bytes.
RDMA_MTU = 4200
ETHERNET_MTU = 1500
KIB = 1024
BANDWIDTH_SIZES = (64, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB)
LATENCY_SIZES = (64, KIB, 4 * KIB, 16 * KIB, 64 * KIB)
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
    """How many times better than the better baseline the card should be."""
    rigs: tuple[str, ...] = (CARD, *BASELINES)

    @property
    def less_is_better(self) -> bool:
        return self.unit == "µs"


def _numbers(pattern: str, output: str) -> list[float]:
    if match := re.search(pattern, output, re.MULTILINE):
        return [float(word) for word in match[1].split()]
    raise ValueError("no result")


def _perftest_row(output: str) -> list[float]:
    return _numbers(r"^ *(\d+(?:[ \t]+[\d.]+){4,})[ \t]*$", output)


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
    return {"value": _numbers(r"([\d.]+) Mbits/sec.*receiver", output)[0]}


def _read_ping(output: str) -> Figures:
    return {"value": _numbers(r"^rtt .* = [\d.]+/([\d.]+)/", output)[0] * 1000}


def job_name(program: str, size: int) -> str:
    return f"{program}, {size // KIB} KiB" if size >= KIB else f"{program}, {size} B"


def _timed(program: str, size: int) -> str:
    return PERFTEST.format(program=program, size=size) + " --duration 4 --margin 1"


def _bandwidth(program: str, size: int, target: float | None) -> Job:
    command = _timed(program, size)
    return Job(job_name(program, size), "Mbit/s", command, _read_bandwidth, target=target)


def _latency(program: str, size: int, target: float | None = None) -> Job:
    command = PERFTEST.format(program=program, size=size) + " --iters 1000"
    return Job(job_name(program, size), "µs", command, _read_latency, target=target)


JOBS = [
    *(_bandwidth("ib_write_bw", s, 100 if s == 64 * KIB else None) for s in BANDWIDTH_SIZES),
    _bandwidth("ib_read_bw", 64 * KIB, 100),
    _bandwidth("ib_send_bw", 64 * KIB, 100),
    Job("ib_write_bw, 64 B, rate", "msg/s", _timed("ib_write_bw", 64), _read_rate, target=200),
    Job(
        "ib_write_bw, 64 KiB, 4096 QPs",
        "Mbit/s",
        _timed("ib_write_bw", 64 * KIB) + " --qp 4096 --tx-depth 2 --cq-mod 1",
        _read_bandwidth,
        rigs=(CARD,),
    ),
    *(_latency("ib_read_lat", size, 100 if size == 4 * KIB else None) for size in LATENCY_SIZES),
    _latency("ib_write_lat", 64),
    _latency("ib_send_lat", 64),
    Job(
        "iperf3, one stream",
        "Mbit/s",
        "client-server --server 'iperf3 -s -1' 5201 iperf3 -c $REMOTE_V4 -t 4 --omit 1 -f m",
        _read_iperf3,
        ETHERNET_MTU,
        target=1.5,
    ),
    Job(
        "ping",
        "µs",
        "ping -q -c 3 -A $REMOTE_V4 >/dev/null; ping -q -c 100 -i 0.01 $REMOTE_V4",
        _read_ping,
        ETHERNET_MTU,
        target=1,
    ),
]
