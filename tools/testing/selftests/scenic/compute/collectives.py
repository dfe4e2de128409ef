#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Allreduce and broadcast on all of a rig's cards, as judged by NumPy."""

import numpy as np
from parties import HOSTS, REDUCE, from_bfloat16, raises, run, to_bfloat16
from scenic import ScenicThread

RANKS = len(HOSTS)
COUNTS = [0, 1, RANKS + 1, 1031, 70_001]
OPERATIONS = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def ring(rank):
    thread = ScenicThread(REDUCE)
    thread.join(HOSTS, rank)
    return thread


def in_ring_order(combine, arrays):
    """Floats round at each step, and share n of the elements starts its way at rank n."""
    ends = [len(arrays[0]) * share // RANKS for share in range(RANKS + 1)]
    shares = []
    for share in range(RANKS):
        parts = [array[ends[share] : ends[share + 1]] for array in arrays[share:] + arrays[:share]]
        total = parts[0]
        for part in parts[1:]:
            total = combine(part, total)
        shares.append(total)
    return np.concatenate(shares)


def check(rank, make, wrap=lambda combine: combine, **options):
    with ring(rank) as thread:
        for name, combine in OPERATIONS.items():
            for count in COUNTS:
                arrays = [
                    make(np.random.default_rng([each, count]), count) for each in range(RANKS)
                ]
                own = arrays[rank].copy()
                thread.allreduce(own, name, **options)
                assert own.tobytes() == in_ring_order(wrap(combine), arrays).tobytes(), (
                    name,
                    count,
                )


def floats(rng, count):
    return rng.standard_normal(count, np.float32)


def allreduce_of_int32(rank):
    check(rank, lambda rng, count: rng.integers(-(2**31), 2**31, count, np.int32))


def allreduce_of_float32(rank):
    check(rank, floats)


def allreduce_of_bfloat16(rank):
    def rounding(combine):
        return lambda a, b: to_bfloat16(combine(from_bfloat16(a), from_bfloat16(b)))

    check(rank, lambda rng, count: to_bfloat16(floats(rng, count)), rounding, bfloat16=True)


def a_nan_wins(rank):
    with ring(rank) as thread:
        for name in OPERATIONS:
            own = np.where(np.arange(RANKS + 1) == rank, np.nan, 1).astype(np.float32)
            thread.allreduce(own, name)
            assert np.isnan(own).tolist() == [True] * RANKS + [False]


def broadcast_from_each_root(rank):
    with ring(rank) as thread:
        for root in range(RANKS):
            for count in (0, 1, 600_001):
                expected = np.random.default_rng(root).bytes(count)
                own = bytearray(expected if rank == root else count)
                thread.broadcast(own, root)
                assert own == expected


def ranks_that_disagree_all_fail(rank):
    with ring(rank) as thread:
        reason = "rank 1 has given 36 bytes, and this one 32" if rank == 0 else "."
        with raises(ConnectionError, reason):
            thread.allreduce(np.zeros(8 + (rank == 1), np.int32))


def another_operation_or_type_fails_all_ranks(rank):
    for operation, dtype in [("max", np.int32), ("sum", np.float32)]:
        with ring(rank) as thread, raises(ConnectionError, "."):
            if rank == 1:
                thread.allreduce(np.ones(8, dtype), operation)
            else:
                thread.allreduce(np.ones(8, np.int32))


SOUND = [allreduce_of_int32, allreduce_of_float32, allreduce_of_bfloat16, broadcast_from_each_root]
DISAGREEING = [ranks_that_disagree_all_fail, another_operation_or_type_fails_all_ranks]
run([*SOUND, a_nan_wins, *DISAGREEING], lossy=SOUND)
