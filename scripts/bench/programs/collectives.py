#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: collectives.py BYTES..., on rig `pair`.

Compares PyTorch's backends "gloo" and "scenic" over the same cards, with a rank in each guest. The
two take turns in the same processes. Each line has a job, a backend, a figure's name and its value.
"""

import os
import statistics
import subprocess
import sys
import time

BACKENDS = ["gloo", "scenic"]
WARM_UPS = 2
# Each size is repeated until it has moved this much, within these bounds.
TOTAL_BYTES, FEWEST_CALLS, MOST_CALLS = 64 << 20, 5, 50
LAYERS, WIDTH, BATCH, BUCKET_MIB, STEPS = 4, 512, 8, 1, 9

RANK = int(os.environ.get("RANK", 0))
os.environ |= {"MASTER_ADDR": "a", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "eth0"}
# Debian's PyTorch lacks libuv.
os.environ["USE_LIBUV"] = "0"
# The import takes minutes, so the other rank starts before it.
other = None if RANK else subprocess.Popen(["peer", "env", "RANK=1", *sys.argv])

import scenic.torch  # noqa: E402, F401
import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402


def all_reduce(group: dist.ProcessGroup, size: int) -> dict[str, float]:
    """A call's median time, and its mean processor time on both ranks together, in µs."""
    tensor, times = torch.ones(size // 4), []
    calls = min(max(TOTAL_BYTES // size, FEWEST_CALLS), MOST_CALLS)
    for _ in range(WARM_UPS):
        dist.all_reduce(tensor, group=group)
    processor = -time.process_time()
    for _ in range(calls):
        start = time.perf_counter()
        dist.all_reduce(tensor, group=group)
        times.append(time.perf_counter() - start)
    total = torch.tensor(processor + time.process_time())
    dist.all_reduce(total)
    if not tensor.min() == tensor.max() == 2.0 ** (WARM_UPS + calls):
        sys.exit("collectives.py: the sums are wrong")
    return {"time": statistics.median(times) * 1e6, "processor": float(total) / calls * 1e6}


def train(group: dist.ProcessGroup) -> dict[str, float]:
    """A step's median time in µs, and the percentage of all steps' time that the ranks wait.

    A rank waits from when its last gradients are ready until all of them have been reduced.
    """
    layers = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)))
    model = torch.nn.parallel.DistributedDataParallel(
        layers, process_group=group, bucket_cap_mb=BUCKET_MIB
    )
    ready: list[float] = []
    reduced: list[float] = []

    def finish(future: torch.futures.Future[list[torch.Tensor]]) -> torch.Tensor:
        reduced.append(time.perf_counter())
        return future.value()[0]

    def hook(_: None, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
        gradients = bucket.buffer().div_(group.size())
        ready.append(time.perf_counter())
        return dist.all_reduce(gradients, group=group, async_op=True).get_future().then(finish)

    model.register_comm_hook(None, hook)
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-3), torch.randn(BATCH, WIDTH)
    times, waits = [], []
    for _ in range(WARM_UPS + STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
        waits.append(reduced[-1] - ready[-1])
    totals = torch.tensor([sum(waits[WARM_UPS:]), sum(times[WARM_UPS:])])
    dist.all_reduce(totals)
    waiting = float(100 * totals[0] / totals[1])
    return {"time": statistics.median(times[WARM_UPS:]) * 1e6, "waiting": waiting}


def report(job: str, backend: str, figures: dict[str, float]) -> None:
    for name, value in figures.items() if RANK == 0 else ():
        print(job, backend, name, f"{value:.2f}", flush=True)


dist.init_process_group("gloo", rank=RANK, world_size=2)
groups = {backend: dist.new_group(backend=backend) for backend in BACKENDS}
for size in sys.argv[1:]:
    for backend, group in groups.items():
        report(size, backend, all_reduce(group, int(size)))
for backend, group in groups.items():
    report("step", backend, train(group))
dist.destroy_process_group()
sys.exit(other.wait() if other else 0)
