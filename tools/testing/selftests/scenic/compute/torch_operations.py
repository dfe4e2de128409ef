# SPDX-License-Identifier: MIT
"""Each call of torch.distributed on fixed inputs. Whatever the backend, it gives the results.

Where Gloo lacks a form of a call, it makes the same result with another.
"""

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64, torch.bool]
ARITHMETIC = [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
BITWISE = [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]


def values(rank, shape, dtype=torch.int64):
    generator = torch.Generator().manual_seed(rank)
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, generator=generator, dtype=dtype)
    if dtype == torch.bool:
        return torch.rand(shape, generator=generator) < 0.7
    return torch.randint(-(2**62), 2**62, shape, generator=generator).to(dtype)


def reductions(group):
    """The results are by name, and must have the same bits on all ranks."""
    rank, size, results = group.rank(), group.size(), {}
    for dtype in [*FLOATS, *INTEGERS]:
        for op in ARITHMETIC + BITWISE * (dtype in INTEGERS):
            results[f"{op} of {dtype}"] = tensor = values(rank, (131,), dtype)
            dist.all_reduce(tensor, op, group)
    results["complex"] = values(rank, (7,), torch.complex64)
    dist.all_reduce(results["complex"], group=group)
    results["average"] = average = values(rank, (70_001,), torch.float32)
    if dist.get_backend(group) == "gloo":
        dist.all_reduce(average, group=group)
        average /= size
    else:
        dist.all_reduce(average, ReduceOp.AVG, group)
    return results


def transfers(group, count, dtype):
    rank, size, results = group.rank(), group.size(), {}
    root, is_gloo = count % size, dist.get_backend(group) == "gloo"
    own, table = values(rank, (count,), dtype), values(rank, (size, count), dtype)
    options, is_root = {"group": group, "async_op": True}, rank == root

    def output(name, like, *, is_input=False):
        results[name] = like.clone() if is_input else torch.zeros_like(like)
        return results[name]

    def rows(name, like):
        return list(output(name, like))

    gathered, scattered = (rows("gather", table), list(table)) if is_root else (None, None)
    works = [
        dist.all_reduce(output("all_reduce", own, is_input=True), **options),
        dist.reduce(output("reduce", own, is_input=True), root, **options),
        dist.broadcast(output("broadcast", own, is_input=True), root, **options),
        dist.all_gather(rows("all_gather", table), own, **options),
        dist.all_gather_into_tensor(output("all_gather_tensor", table).view(-1), own, **options),
        dist.all_to_all_single(output("all_to_all_single", table), table, **options),
        dist.gather(own, gathered, root, **options),
        dist.scatter(output("scatter", own), scattered, root, **options),
        dist.barrier(**options),
    ]
    if size > 1:
        send = dist.P2POp(dist.isend, own, (rank + 1) % size, group, tag=3)
        receive = dist.P2POp(dist.irecv, output("recv", own), (rank - 1) % size, group, tag=3)
        works += dist.batch_isend_irecv([send, receive])
    for work in works:
        work.wait()
    if not is_root:
        # Gloo leaves partial sums there.
        del results["reduce"]

    dist.reduce_scatter_tensor(output("reduce_scatter_tensor", own), table.view(-1), group=group)
    if is_gloo:
        results["reduce_scatter"] = results["reduce_scatter_tensor"]
        results["all_to_all"] = results["all_to_all_single"]
    else:
        dist.reduce_scatter(output("reduce_scatter", own), list(table), group=group)
        dist.all_to_all(rows("all_to_all", table), list(table), group=group)
    return {f"{name} of {count} {dtype}": result for name, result in results.items()}


def unusual_shapes(group):
    rank, size = group.rank(), group.size()
    strided, scalar = values(rank, (5, 6)), torch.tensor(rank + 1)
    dist.all_reduce(strided.t(), group=group)
    dist.all_reduce(scalar, group=group)
    # Rank i has i + j rows for rank j.
    splits = [rank + peer for peer in range(size)]
    uneven = torch.zeros(sum(splits), 3, dtype=torch.int64)
    dist.all_to_all_single(uneven, values(rank, uneven.shape), splits, splits, group)
    sparse = torch.sparse_coo_tensor([[0, rank + 1]], values(rank, (2, 3), torch.float64), (9, 3))
    dist.all_reduce(sparse, group=group)
    several = [values(rank, (count,)) for count in (2, 9)]
    group.allreduce_coalesced(several).wait()
    columns = [[torch.zeros_like(it) for it in several] for _ in range(size)]
    group.allgather_coalesced(columns, [it + rank for it in several]).wait()
    return {
        "strided": strided,
        "scalar": scalar,
        "uneven": uneven,
        "sparse": sparse.to_dense(),
        "coalesced": torch.cat(several + [it for row in columns for it in row]),
    }


def objects(group):
    rank, size, last = group.rank(), group.size(), group.size() - 1
    own = {"rank": "x" * rank}
    everywhere, gathered, scattered, broadcast = [None] * size, [None] * size, [None], [own, rank]
    dist.all_gather_object(everywhere, own, group)
    dist.gather_object(own, gathered if rank == last else None, last, group)
    dist.scatter_object_list(scattered, [[it] * it for it in range(size)], last, group)
    dist.broadcast_object_list(broadcast, last, group)
    received, source = [None], None
    if rank == last and size > 1:
        dist.send_object_list([own], 0, group)
    elif rank == 0 and size > 1:
        source = dist.recv_object_list(received, group=group)
    return {"objects": [everywhere, gathered, scattered, broadcast, received, source]}


def everything_else(group):
    results = unusual_shapes(group) | objects(group)
    for count, dtype in [(1, torch.int64), (1031, torch.float16), (70_001, torch.int32)]:
        results |= transfers(group, count, dtype)
    return results
