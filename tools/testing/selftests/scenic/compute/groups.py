#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""scenic.Group on two ranks at each end of a rig, or on mock verbs, as judged by NumPy.

With the argument "brief" it runs only what tells whether a slow or foreign device works at all.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import re
import resource
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
from parties import REDUCE, control, follow, from_bfloat16, lead, raises, to_bfloat16
from scenic import Group, ScenicThread

warnings.filterwarnings("ignore", "This process .* is multi-threaded")

IS_MOCK = os.environ["RIG"] == "mock"
HOSTS = ["127.0.0.1"] * 4 if IS_MOCK else ["a", "b"] * 2
FOLLOWERS = [[]] * 3 if IS_MOCK else [["peer"], [], ["peer"]]
SIZE = len(HOSTS)
MIB = 1 << 20
# The last is transferred in place, and is no multiple of anything.
COUNTS = [0, 1, 5, 1031, 70_001]
CARD_TYPES = ["float16", "float32", "float64", "int32", "int64", "uint32", "uint64"]
HOST_TYPES = ["int8", "uint8", "int16", "uint16", "bool"]
OPERATIONS = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
BITWISE = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
SECRET = "what the ranks of this test know"


def has_scu(rank):
    if rank % 2:
        return os.environ["RIG"] != "rxe"
    return os.environ.get("RIG_CARD", "model") == "model"


def join(rank, size=SIZE, **options):
    # Each size has its own ports, since a rank outside one group is early for the next.
    options = {"timeout": 120, "port": 18600 + SIZE * size, "secret": SECRET, **options}
    return Group(HOSTS[:size], rank, **options)


def values(rank, count, dtype="int64", seed=0):
    rng, dtype = np.random.default_rng([rank, count, seed]), np.dtype(dtype)
    if dtype.kind == "f":
        return rng.standard_normal(count).astype(dtype)
    return (
        rng.random(count) < 0.7
        if dtype.kind == "b"
        else np.frombuffer(bytearray(rng.bytes(count * dtype.itemsize)), dtype)
    )


def in_order(combine, terms, owner):
    """The owner of a share starts with its own term, and takes those of the ranks after it."""
    return functools.reduce(combine, terms[owner:] + terms[:owner])


def reduced(combine, arrays):
    size, shares = len(arrays), []
    for owner in range(size):
        share = slice(*(len(arrays[0]) * end // size for end in (owner, owner + 1)))
        shares.append(in_order(combine, [array[share] for array in arrays], owner))
    return np.concatenate(shares)


def same(found, expected):
    assert found.tobytes() == expected.tobytes(), f"{found} is not {expected}"


def check_all_reduce(group, count, dtype, name, combine):
    arrays = [values(rank, count, dtype) for rank in range(group.size)]
    own = arrays[group.rank].copy()
    group.all_reduce(own, name).wait()
    same(own, reduced(combine, arrays))


def check_each_operation(group, count):
    """All are started before the first is awaited."""
    rank, ranks, root = group.rank, range(group.size), count % group.size
    arrays = [values(each, count) for each in ranks]
    # Rank i has a part of its own length for rank j.
    table = [[values(i, count + j, seed=1) for j in ranks] for i in ranks]
    own, total, mine = arrays[rank], sum(arrays), [row[rank] for row in table]
    checks = []

    def expect(expected, call, start=None):
        output = np.zeros_like(expected) if start is None else start.copy()
        checks.append((call(output), output, expected))

    def at_root(parts):
        return parts if rank == root else None

    expect(total, group.all_reduce, own)
    expect(total if rank == root else own, lambda it: group.reduce(it, root), own)
    expect(arrays[root], lambda it: group.broadcast(it, root), own)
    expect(np.stack(arrays), lambda it: group.all_gather(it, own))
    expect(sum(mine), lambda it: group.reduce_scatter(it, table[rank]))
    expect(np.stack(mine), lambda it: group.all_to_all(list(it), table[rank]))
    expect(np.stack(arrays) * (rank == root), lambda it: group.gather(at_root(it), own, root))
    expect(mine[root], lambda it: group.scatter(it, at_root(table[rank]), root))
    last = [group.barrier()]
    if group.size > 1:
        expect(arrays[rank - 1], lambda it: group.recv(it, (rank - 1) % group.size))
        last.append(group.send(own, (rank + 1) % group.size))
    for work, output, expected in checks:
        work.wait()
        same(output, expected)
    for work in last:
        work.wait()
    same(own, values(rank, count))


def check_compression(group, count):
    def rounded(array):
        return from_bfloat16(to_bfloat16(array))

    arrays = [values(rank, count, "float32") for rank in range(group.size)]
    own, before = arrays[group.rank].copy(), group.counters().sent
    group.all_reduce(own, "avg", compress=True).wait()
    total = reduced(lambda held, new: held + rounded(new), arrays)
    same(own, rounded(total / np.float32(group.size)))
    uncompressed = 2 * own.nbytes * (group.size - 1) / group.size
    assert abs(group.counters().sent - before - uncompressed / 2) <= 2 * group.size


def each_operation_on_one_to_four_ranks(rank):
    for size in range(rank + 1, SIZE + 1):
        with join(rank, size) as group:
            for count in COUNTS:
                check_each_operation(group, count)


def each_operation_and_compression_on_two_ranks(rank):
    if rank < 2:
        with join(rank, 2) as group:
            assert (group.scu is not None) == has_scu(rank)
            for count in (3, 33_001):
                check_each_operation(group, count)
                check_compression(group, 2 * count)
            by_card, by_host, *_ = group.counters()
            assert (by_card > 0, by_host > 0) == (has_scu(rank), not has_scu(rank))


def check_each_reduction(group):
    for dtype in CARD_TYPES + HOST_TYPES:
        before, is_float = group.counters(), dtype.startswith("float")
        for name, combine in (OPERATIONS if is_float else OPERATIONS | BITWISE).items():
            check_all_reduce(group, 1031, dtype, name, combine)
        by_card, by_host, *_ = np.subtract(group.counters(), before)
        is_by_card = dtype in CARD_TYPES and group.scu is not None
        assert (by_card > 0, by_host > 0) == (is_by_card, not is_by_card), dtype
    for name in OPERATIONS:
        own = np.where(np.arange(SIZE + 1) == group.rank, np.nan, 1)
        group.all_reduce(own, name).wait()
        assert np.isnan(own).tolist() == [True] * SIZE + [False]
    for count in (5, 300_001):
        check_all_reduce(group, count, "float32", "sum", np.add)
        check_compression(group, count)


def the_card_reduces_to_the_bit(rank):
    with join(rank) as group:
        before = group.scu_received_bytes()
        check_each_reduction(group)
        # Compressed terms count twice as much in memory, but the results pass the SCU as well.
        assert group.scu_received_bytes() - before >= group.counters().reduced_by_card / 2 > 0


def ranks_without_a_free_unit_get_the_same_bits(rank):
    claims = rank == 1 and not IS_MOCK
    device = "plain" if rank % 2 and IS_MOCK else None
    with (
        ScenicThread(REDUCE) if claims else contextlib.nullcontext(),
        join(rank, device=device) as group,
    ):
        assert (group.scu is None) == (rank % 2 == 1)
        check_each_reduction(group)


def groups_and_messages_do_not_hold_each_other_up(rank):
    with join(rank) as first, join(rank) as second:
        one, two = np.ones(50_000, np.int8), np.full(9, 2.0)
        # Rank 0 starts its collectives only once it has messages from ranks that wait in theirs.
        if rank == 0:
            heard = [first.recv_object(tag=7) for _ in range(1, SIZE)]
            assert sorted(heard) == [1, 2, 3]
        starts = [lambda: first.all_reduce(one), lambda: second.all_reduce(two, "product")]
        works = [start() for start in starts[:: 1 if rank % 2 else -1]]
        if rank != 0:
            assert not works[0].done()
            first.send_object(rank, 0, tag=7)
        for work in works:
            work.wait()
        assert (set(one), set(two)) == ({SIZE}, {2**SIZE})


def messages_match_by_tag_and_keep_their_order(rank):
    with join(rank) as group:
        peer, numbers = rank ^ 1, np.arange(200).reshape(-1, 1)
        found = np.zeros_like(numbers)
        works = [group.send(number, peer, int(number[0]) % 2) for number in numbers]
        works += [group.recv(place, peer, tag) for tag in (1, 0) for place in found[tag::2]]
        assert [work.wait() for work in works] == [None] * 200 + [peer] * 200
        same(found, numbers)


def objects_and_overlapping_arrays(rank):
    with join(rank) as group:
        assert group.all_gather_object({rank}) == [{0}, {1}, {2}, {3}]
        assert group.broadcast_object("x" * rank, 2) == "xx"
        assert group.gather_object(rank or None, 1) == ([None, 1, 2, 3] if rank == 1 else None)
        assert group.scatter_object("abcd" if rank == 3 else None, 3) == "abcd"[rank]
        data = np.arange(SIZE) + 10 * rank
        group.all_to_all(data, data).wait()
        same(data, np.arange(SIZE) * 10 + rank)
        group.reduce_scatter(data[:1], data).wait()
        assert data[0] == 40 * rank + 6
        group.all_gather(data, data[:1]).wait()
        same(data, np.arange(SIZE) * 40 + 6)


def commands():
    return int(re.search(r"commands=(\d+)", control("status") or "commands=0")[1])


def a_repeated_collective_takes_no_command(rank):
    with join(rank) as group:
        arrays = [np.zeros(count, dtype) for count in (9, MIB // 4) for dtype in ("f4", "i8")]

        def step():
            for array, name in zip(arrays, OPERATIONS, strict=True):
                group.all_reduce(array, name).wait()
            group.barrier().wait()

        step()
        before = commands() if rank == 0 else None
        for _ in range(10):
            step()
        assert rank != 0 or commands() == before
        counters = group.counters()
        assert counters.registrations == 2 and counters.staged < 20_000, counters
        group.barrier().wait()


def pinned_kib():
    return int(re.search(r"VmPin:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def new_pages_at_an_old_address_are_registered_anew(rank):
    libc = ctypes.CDLL(None)
    libc.mmap.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_long]
    private, map_fixed = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, 0x10
    with join(rank) as group:

        def check(array, term):
            array[:] = term
            group.all_reduce(array).wait()
            assert (array == term * SIZE).all()

        idle, memory = pinned_kib(), mmap.mmap(-1, MIB, private)
        array = np.frombuffer(memory, np.int32)
        middle, rights = array.ctypes.data + MIB // 2, mmap.PROT_READ | mmap.PROT_WRITE
        changes = [
            lambda: None,
            lambda: libc.mmap(middle, mmap.PAGESIZE, rights, private | map_fixed, -1, 0),
            lambda: memory.madvise(mmap.MADV_DONTNEED),
        ]
        for number, change in enumerate(changes, start=1):
            change()
            check(array, number)
            assert group.counters().registrations == number
        del array
        memory.close()
        until(lambda: pinned_kib() == idle)

        # A file can lose its pages with no change to the mapping.
        with open(os.memfd_create("shared"), "wb") as file:
            file.truncate(MIB)
            shared = np.frombuffer(mmap.mmap(file.fileno(), MIB), np.int32)
            check(shared, 5)
            file.truncate(0), file.truncate(MIB)
            check(shared, 6)


def in_child(action):
    """Gives the exit code of a child that runs `action`."""
    if not (child := os.fork()):
        try:
            action()
            os._exit(0)
        except Exception:
            traceback.print_exc()
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def a_user_with_a_low_limit_sends_more_than_it(rank):
    def run():
        # Only one rank of each pair is limited, so staged and direct transfers meet.
        if rank in (0, 3):
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (MIB, MIB))
            if not IS_MOCK:
                os.setuid(1000)
        with join(rank) as group:
            check_all_reduce(group, MIB // 2 + 1, "float32", "sum", np.add)
            counters = group.counters()
            assert (counters.staged > 0) == (rank in (0, 3)) and counters.reduced_by_host == 0

    assert in_child(run) == 0


def an_array_of_several_pieces(rank):
    if rank < 2:
        with join(rank, 2) as group:
            count = 9 * MIB + 1
            array = np.arange(count, dtype=np.int32)
            group.all_reduce(array).wait()
            assert (array == np.arange(0, 2 * count, 2, dtype=np.int32)).all()


def ranks_that_disagree_all_name_the_cause(rank):
    is_odd = rank == 2
    for words, call in [
        (
            "called all_reduce.* barrier|called barrier",
            lambda g, a: g.barrier() if is_odd else g.all_reduce(a),
        ),
        ("size in all_reduce: .* (32|64) bytes", lambda g, a: g.all_reduce(a[: 8 >> is_odd])),
        ("on int64", lambda g, a: g.all_reduce(a.view("i8" if is_odd else "f8"))),
        ("with max", lambda g, a: g.all_reduce(a, "max" if is_odd else "sum")),
        ("with root 1", lambda g, a: g.broadcast(a, is_odd)),
    ]:
        with join(rank) as group:
            array = np.full(8, rank + 1.0)
            with raises(ConnectionError, f"the ranks disagree.*({words})"):
                call(group, array).wait()
            with raises(ConnectionError, "the ranks disagree"):
                group.barrier().wait()
            assert (array == rank + 1).all()
    with join(rank) as group, raises(ConnectionError, "sends 3 bytes of uint8, .* expects 4 bytes"):
        (group.recv(bytearray(4)) if rank % 2 else group.send(b"abc", rank + 1)).wait()


def a_rank_that_dies_is_named_even_if_its_child_lives(rank):
    if rank != 1:
        with join(rank) as group, raises(ConnectionError, "rank 1 has died"):
            group.barrier().wait()
            (group.recv(bytearray(1)) if rank == 3 else group.all_reduce(np.ones(MIB))).wait()
        return

    def die():
        group = join(rank)
        group.barrier().wait()
        if not os.fork():
            with raises(ValueError, "belongs to the parent"):
                group.barrier()
            os.close(writer), os.read(reader, 1), os._exit(0)
        signal.raise_signal(signal.SIGKILL)

    reader, writer = os.pipe()
    assert in_child(die) == -signal.SIGKILL
    # The grandchild stays until this process ends.
    os.close(reader)


def a_rank_that_is_late_or_has_left_is_named(rank):
    with join(rank) as spare:
        # Only rank 0 is impatient, and it has waited for the others to be ready to join.
        spare.barrier().wait()
        with join(rank, timeout=5 if rank == 0 else 120) as group:
            if rank != 3:
                work = group.barrier()
                with raises(TimeoutError, "waiting for barrier"):
                    work.wait(0.01)
                with raises(OSError, "timed out waiting for rank 3 in barrier on rank 0"):
                    work.wait()
            spare.barrier().wait()
        if rank != 2:
            with raises(ConnectionError, "rank 2 has left"):
                spare.barrier().wait()


def bad_arguments_leave_the_group_as_it_was(rank):
    with raises(OSError, 'named or addressed "nothing"'):
        join(rank, device="nothing")
    with raises(ValueError, "cannot have 129 ranks"):
        Group(["a"] * 129, 0)
    with join(rank) as group:
        for kind, words, call in [
            (ValueError, "read-only", lambda: group.all_reduce(b"1234")),
            (ValueError, "not contiguous", lambda: group.all_reduce(np.ones(4)[::2])),
            (ValueError, "no reduction", lambda: group.all_reduce(np.ones(4), "mean")),
            (TypeError, "not defined for float64", lambda: group.all_reduce(np.ones(4), "xor")),
            (ValueError, "6 values do not split", lambda: group.all_to_all(np.ones(6), np.ones(6))),
            (ValueError, "cannot be -1", lambda: group.broadcast(np.ones(4), -1)),
        ]:
            with raises(kind, words):
                call()
        check_all_reduce(group, 4, "int32", "sum", np.add)
    with raises(ValueError, "closed"):
        group.barrier()


def a_reset_of_the_card_is_named_and_a_new_group_works(rank):
    with join(rank) as group:
        group.barrier().wait()
        if rank == 0:
            Path("/sys/class/net/eth0/device/reset").write_text("1")
        words = "the card of rank [02] failed or was reset"
        with raises(ConnectionError, f"{words}|to rank [02] has failed" if rank % 2 else words):
            while True:
                group.all_reduce(np.zeros(MIB)).wait()
    (state,) = Path("/sys/class/net/eth0/device/infiniband").glob("*/ports/1/state")
    until(lambda: "ACTIVE" in state.read_text())
    with join(rank) as group:
        check_all_reduce(group, 1031, "float32", "sum", np.add)
        assert group.counters().reduced_by_card > 0


BRIEF = [each_operation_and_compression_on_two_ranks]
CASES = [
    *BRIEF,
    each_operation_on_one_to_four_ranks,
    the_card_reduces_to_the_bit,
    ranks_without_a_free_unit_get_the_same_bits,
    groups_and_messages_do_not_hold_each_other_up,
    messages_match_by_tag_and_keep_their_order,
    objects_and_overlapping_arrays,
    a_repeated_collective_takes_no_command,
    new_pages_at_an_old_address_are_registered_anew,
    a_user_with_a_low_limit_sends_more_than_it,
    an_array_of_several_pieces,
    ranks_that_disagree_all_name_the_cause,
    a_rank_that_is_late_or_has_left_is_named,
    bad_arguments_leave_the_group_as_it_was,
    *([] if IS_MOCK else [a_reset_of_the_card_is_named_and_a_new_group_works]),
    # Its grandchild keeps a QP, and with it a share of the SCU, to the end.
    a_rank_that_dies_is_named_even_if_its_child_lives,
]

if sys.argv[1:] == ["brief"]:
    lead(BRIEF, followers=FOLLOWERS[:1])
elif sys.argv[1:]:
    follow(CASES, int(sys.argv[1]))
else:
    lead(CASES, [] if IS_MOCK else [each_operation_on_one_to_four_ranks], FOLLOWERS)
