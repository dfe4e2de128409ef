# SPDX-License-Identifier: MIT
"""PyTorch's ProcessGroup on a scenic.Group. The methods have PyTorch's names and arguments."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _native
from .._group import Group, Reduction
from ._work import Work, finish

NAME = "scenic"
Tensors = Sequence[Tensor]

_REDUCTIONS: dict[object, Reduction] = {
    dist.ReduceOp.SUM: "sum",
    dist.ReduceOp.AVG: "avg",
    dist.ReduceOp.PRODUCT: "product",
    dist.ReduceOp.MIN: "min",
    dist.ReduceOp.MAX: "max",
    dist.ReduceOp.BAND: "and",
    dist.ReduceOp.BOR: "or",
    dist.ReduceOp.BXOR: "xor",
}


@dataclass(frozen=True)
class Options:
    """The `pg_options` of `init_process_group` and `new_group`."""

    compress: bool = False
    """Whether all sums and averages of float32 in the group travel as bfloat16."""
    device: str | None = None
    """The name or an IP address of the RDMA device. The default is SCENIC_DEVICE, or the best."""


def _reduction(options: Any) -> Reduction:
    """Takes a collective's options, a ReduceOp or one of its constants."""
    op = getattr(options, "reduceOp", options)
    kind = getattr(op, "op", op)
    if kind is not None and kind not in _REDUCTIONS:
        raise ValueError(f"the backend {NAME} does not have {kind}")
    return _REDUCTIONS.get(kind, "sum")


def _root(options: Any) -> int:
    return int(getattr(options, "rootRank", options) or 0)


def _only(items: Any) -> Any:
    """PyTorch passes a list with an item for each of the process's devices."""
    if isinstance(items, Tensor):
        return items
    if len(items) != 1:
        raise ValueError(f"the backend {NAME} takes one tensor in each process, not {len(items)}")
    return items[0]


def _is_plain(tensor: Tensor) -> bool:
    """Whether its memory holds its values in order. What is not dense is refused elsewhere."""
    is_view = tensor.is_conj() or tensor.is_neg()
    return tensor.layout != torch.strided or (tensor.is_contiguous() and not is_view)


def _plain(tensor: Tensor) -> Tensor:
    if _is_plain(tensor):
        return tensor
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def _counts(tensor: Tensor, rows: Sequence[int], ranks: int) -> list[int] | None:
    """Turns a split of the first dimension into one of the values."""
    if not rows and tensor.dim() and len(tensor) % ranks:
        raise ValueError(f"{len(tensor)} rows do not split evenly among {ranks} ranks")
    return [count * math.prod(tensor.shape[1:]) for count in rows] or None


def _work(steps: list[_native.Work], outputs: Tensors, places: Tensors) -> Work:
    """The `steps` write to `places`, each of which is an output or else a plain copy of it."""
    copied = [pair for pair in zip(outputs, places, strict=True) if pair[0] is not pair[1]]
    if copied:
        # A later call would not see the results if they were copied back in the background.
        finish(steps)
        for output, place in copied:
            output.detach().copy_(place)
    return Work(steps, outputs)


class ProcessGroupScenic(dist.ProcessGroup):
    """What `init_process_group("scenic")` and `new_group` make."""

    def __init__(self, group: Group, options: Options) -> None:
        super().__init__(group.rank, group.size)
        self.group, self._options = group, options
        self._name = self._description = ""

    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def shutdown(self) -> None:
        self.group.close()

    abort = shutdown

    def _compresses(self, tensor: Tensor, op: Reduction, is_asked: bool = False) -> bool:
        is_wanted = is_asked or self._options.compress
        return is_wanted and tensor.dtype == torch.float32 and op in ("sum", "avg")

    def _sum_sparse(self, tensor: Tensor, op: Reduction) -> None:
        """Every rank gets all entries, and adds them in the order of the ranks."""
        if op != "sum":
            raise ValueError(f"sparse tensors can only be summed, and not reduced with {op}")
        own = tensor.detach().coalesce()
        shape = torch.tensor(own.shape, dtype=torch.int64)
        shapes, counts = shape.repeat(self.size()), torch.zeros(self.size(), dtype=torch.int64)
        count = torch.tensor([len(own.values())])
        finish([self.group.all_gather(shapes, shape), self.group.all_gather(counts, count)])
        if not torch.equal(shapes, shape.repeat(self.size())):
            raise dist.DistBackendError(f"{NAME}: the ranks disagree on a sparse tensor's shape")
        gathered = []
        for entries in (own.indices().t(), own.values()):
            gathered.append(entries.new_empty((int(counts.sum()), *entries.shape[1:])))
            parts = gathered[-1].split(counts.tolist())
            finish([self.group.all_gather(parts, entries.contiguous())])
        total = torch.sparse_coo_tensor(gathered[0].t(), gathered[1], own.shape)
        with torch.no_grad():
            tensor.copy_(total.coalesce())

    def combine(self, tensors: Tensors, op: Reduction, *, compress: bool = False) -> Work:
        """An all-reduce of each tensor. `compress` applies to sums and averages of float32."""
        places, steps = [_plain(tensor) for tensor in tensors], []
        for place in places:
            if place.is_sparse and place.is_cpu:
                self._sum_sparse(place, op)
            else:
                compresses = self._compresses(place, op, compress)
                steps.append(self.group.all_reduce(place, op, compress=compresses))
        return _work(steps, tensors, places)

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        return self.combine([_only(tensors)], _reduction(opts))

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        return self.combine(tensors, _reduction(opts))

    def reduce(self, tensors: Tensors, opts: Any = None) -> Work:
        tensor, op = _only(tensors), _reduction(opts)
        place = _plain(tensor)
        step = self.group.reduce(place, _root(opts), op, compress=self._compresses(place, op))
        return _work([step], [tensor], [place])

    def broadcast(self, tensors: Tensors, opts: Any = None) -> Work:
        tensor, root = _only(tensors), _root(opts)
        place = _plain(tensor)
        step = self.group.broadcast(place, root)
        return _work([step], [tensor], [tensor if root == self.group.rank else place])

    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        parts = _only(outputs)
        places = [_plain(part) for part in parts]
        return _work([self.group.all_gather(places, _plain(_only(inputs)))], parts, places)

    def allgather_coalesced(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        """`outputs` has a list for each rank, with a place for each of its inputs."""
        places = [[_plain(part) for part in parts] for parts in outputs]
        columns = list(zip(inputs, *places, strict=True))
        steps = [self.group.all_gather(parts, _plain(own)) for own, *parts in columns]
        flat = [[part for parts in lists for part in parts] for lists in (outputs, places)]
        return _work(steps, *flat)

    def allgather_into_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        places = [_plain(output) for output in outputs]
        pairs = list(zip(places, inputs, strict=True))
        steps = [self.group.all_gather(place, _plain(own)) for place, own in pairs]
        return _work(steps, outputs, places)

    def _allgather_base(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.allgather_into_tensor_coalesced([output], [input])

    def _reduce_scatter(self, outputs: Tensors, inputs: Sequence[Any], op: Reduction) -> Work:
        places = [_plain(output) for output in outputs]
        steps = [
            self.group.reduce_scatter(place, parts, op, compress=self._compresses(place, op))
            for place, parts in list(zip(places, inputs, strict=True))
        ]
        return _work(steps, outputs, places)

    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> Work:
        parts = [_plain(part) for part in _only(inputs)]
        return self._reduce_scatter([_only(outputs)], [parts], _reduction(opts))

    def reduce_scatter_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        return self._reduce_scatter(outputs, [_plain(it) for it in inputs], _reduction(opts))

    def _reduce_scatter_base(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_tensor_coalesced([output], [input], opts)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        places = [_plain(output) for output in outputs]
        step = self.group.all_to_all(places, [_plain(part) for part in inputs])
        return _work([step], outputs, places)

    def alltoall_base(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int],
        opts: Any = None,
    ) -> Work:
        place, ranks = _plain(output), self.group.size
        step = self.group.all_to_all(
            place,
            _plain(input),
            _counts(output, output_split_sizes, ranks),
            _counts(input, input_split_sizes, ranks),
        )
        return _work([step], [output], [place])

    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        parts = _only(outputs) if outputs else []
        places = [_plain(part) for part in parts]
        step = self.group.gather(places or None, _plain(_only(inputs)), _root(opts))
        return _work([step], parts, places)

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> Work:
        output = _only(outputs)
        place, parts = _plain(output), [_plain(part) for part in _only(inputs)] if inputs else None
        return _work([self.group.scatter(place, parts, _root(opts))], [output], [place])

    def barrier(self, opts: Any = None) -> Work:
        return Work([self.group.barrier()], [])

    def send(self, tensors: Tensors, dstRank: int, tag: int) -> Work:
        return Work([self.group.send(_plain(_only(tensors)), dstRank, tag)], tensors)

    def recv(self, tensors: Tensors, srcRank: int | None, tag: int) -> Work:
        return Work([self.group.recv(_only(tensors), srcRank, tag)], tensors)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, None, tag)


def create(settings: Any, options: Options | None) -> ProcessGroupScenic:
    """What PyTorch calls for each new group."""
    options = Options() if options is None else options
    if not isinstance(options, Options):
        raise TypeError(f"pg_options must be a scenic.torch.Options, not {type(options).__name__}")
    # A store can outlast a restart of the workers, or a group of the same name, with all its keys.
    attempt = f"scenic/attempt-{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
    joins = settings.store.add(f"{attempt}/joins-of-{settings.group_rank}", 1)
    try:
        group = Group.from_store(
            dist.PrefixStore(f"{attempt}/{joins}", settings.store),
            settings.group_rank,
            settings.group_size,
            device=options.device,
            timeout=settings.timeout.total_seconds() or None,
        )
    except OSError as error:
        raise dist.DistBackendError(f"{NAME}: {error}") from error
    return ProcessGroupScenic(group, options)
