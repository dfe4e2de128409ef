# SPDX-License-Identifier: MIT
"""Importing this gives torch.distributed the backend "scenic":

import scenic.torch
torch.distributed.init_process_group("scenic")
"""

import torch
import torch.distributed as dist

from .._group import Group
from ._backend import NAME, Options, ProcessGroupScenic, create

__all__ = ["Options", "ProcessGroupScenic", "compress_hook", "group_of"]

dist.Backend.register_backend(NAME, create, extended_api=True, devices=["cpu"])


def _backend_of(process_group: dist.ProcessGroup | None) -> ProcessGroupScenic:
    found = dist.group.WORLD if process_group is None else process_group
    if not isinstance(found, ProcessGroupScenic):
        raise ValueError(f'this rank is in no such process group with the backend "{NAME}"')
    return found


def group_of(process_group: dist.ProcessGroup | None = None) -> Group:
    """The scenic.Group behind a process group, or behind the default one. It has the counters."""
    return _backend_of(process_group).group


def compress_hook(
    process_group: dist.ProcessGroup | None, bucket: dist.GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Has DistributedDataParallel send float32 gradients as bfloat16, and sum them as float32.

    Use it as `model.register_comm_hook(process_group, compress_hook)`, with None for the default.
    """
    backend, gradients = _backend_of(process_group), bucket.buffer()
    work = backend.combine([gradients.div_(backend.size())], "sum", compress=True)
    return work.get_future().then(lambda future: future.value()[0])
