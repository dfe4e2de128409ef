# SPDX-License-Identifier: MIT
"""Trains a small model on all ranks. Start it with torchrun, as the manual's page PyTorch shows."""

import argparse

import scenic.torch  # noqa: F401
import torch
import torch.distributed as dist
from torch import nn

STEPS = 10


def train(sharding: str) -> float:
    """Gives the last step's loss, averaged over the ranks. Nothing here knows the backend."""
    torch.manual_seed(0)
    truth = torch.randn(32, 1)
    model = nn.Sequential(nn.Linear(32, 300), nn.ReLU(), nn.Linear(300, 300), nn.Linear(300, 1))
    if sharding == "fsdp":
        from torch.distributed.fsdp import FullyShardedDataParallel

        model = FullyShardedDataParallel(model, device_id=torch.device("cpu"))
    else:
        model = nn.parallel.DistributedDataParallel(model)
    if sharding == "zero":
        from torch.distributed.optim import ZeroRedundancyOptimizer

        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.01)
    else:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    torch.manual_seed(1 + dist.get_rank())
    for _ in range(STEPS):
        batch = torch.randn(16, 32)
        loss = nn.functional.mse_loss(model(batch), batch @ truth)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    total = loss.detach()
    dist.all_reduce(total)
    return float(total / dist.get_world_size())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--backend", default="scenic")
    parser.add_argument("--sharding", choices=["none", "zero", "fsdp"], default="none")
    arguments = parser.parse_args()
    dist.init_process_group(arguments.backend)
    print(f"rank {dist.get_rank()} ends with a loss of {train(arguments.sharding):.4f}")
    dist.destroy_process_group()
