#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Each operator between two guests, as judged by NumPy."""

import numpy as np
from parties import AES, COMPRESS, PARTITION, PASS, from_bfloat16, raises, run, to_bfloat16
from scenic import ScenicThread

# Around a block, a packet with and without the 40 bytes of aes, and one of its records.
SIZES = [1, 15, 17, 984, 985, 1024, 4097, 65_521, 65_537, 300_007]


def noise(count, dtype=np.uint8):
    dtype = np.dtype(dtype)
    return np.frombuffer(np.random.default_rng(count).bytes(count * dtype.itemsize), dtype)


def transfer(rank, scus, messages, landed, key=None, wire_format=None):
    """Rank 0 writes each message, and rank 1 gets what lands, in `landed(message)` bytes each."""
    ends = np.cumsum([0, *map(landed, messages)])
    buffer = np.zeros(ends[-1], np.uint8)
    with ScenicThread(scus[rank]) as thread:
        if thread.operator == "aes":
            thread.set_key(key)
        if rank == 1:
            thread.listen(buffer, wire_format=wire_format)
            assert thread.wait_completed("remote_write", len(messages)) == len(messages)
            return list(zip(messages, np.split(buffer, ends[1:-1]), strict=True))
        thread.connect("b", wire_format=wire_format)
        for message, offset in zip(messages, ends, strict=False):
            thread.write(message, int(offset))
        assert thread.wait_completed("local_write", len(messages)) == len(messages)
        return []


def pass_through(rank):
    for sent, got in transfer(rank, [PASS, PASS], [*map(noise, [0, *SIZES])], len):
        assert np.array_equal(got, sent)


def encryption(rank):
    for key in (noise(16).tobytes(), noise(32).tobytes()):
        for sent, got in transfer(rank, [AES, AES], [*map(noise, SIZES)], len, key):
            assert np.array_equal(got, sent)


def same_floats(got, expected):
    numbers = ~np.isnan(expected)
    assert np.array_equal(np.isnan(got), ~numbers)
    assert got[numbers].tobytes() == expected[numbers].tobytes()


def compression(rank):
    ties = np.array([0x3F808000, 0x3F818000, 0x7F7FFFFF, 0x8000, 0x7F800001, 1 << 31], np.uint32)
    messages = [ties.view(np.float32), *(noise(size // 2 + 1, np.float32) for size in SIZES)]
    halves = transfer(
        rank, [COMPRESS, None], messages, lambda it: it.nbytes // 2, wire_format="compress"
    )
    for sent, got in halves:
        same_floats(from_bfloat16(got.view(np.uint16)), from_bfloat16(to_bfloat16(sent)))
    for sent, got in transfer(rank, [COMPRESS, COMPRESS], messages, lambda it: it.nbytes):
        same_floats(got.view(np.float32), from_bfloat16(to_bfloat16(sent)))


def partition_of(keys, partitions):
    state = np.zeros(len(keys[0]), np.uint64)
    for key in keys:
        state = (state ^ key.view(f"u{key.itemsize}")) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(32)) * np.uint64(partitions) >> np.uint64(32)


def partitioning(rank):
    # The last takes two batches, and fills the 64 KiB of each partition.
    tables = [
        (0, ["i4"], 1, 16),
        (1, ["u1", "f8"], 1, 32),
        (4099, ["i2", "u1", "i8", "f4"], 3, 17),
        (170_003, ["i8", "i4", "u1"], 2, 16),
    ]
    with ScenicThread([None, PARTITION][rank]) as thread:
        thread.listen() if rank else thread.connect("b")
        for rows, dtypes, keys, count in tables:
            columns = [noise(rows, dtype) for dtype in dtypes]
            if rank == 0:
                thread.send_rows(columns)
                continue
            capacity = rows // 8 + 1
            got = thread.receive_partitioned(dtypes, keys=keys, partitions=count, capacity=capacity)
            choices = partition_of(columns[:keys], count)
            assert len(got) == count
            for partition, parts in enumerate(got):
                for column, part in zip(columns, parts, strict=True):
                    assert part.dtype == column.dtype
                    assert part.tobytes() == column[choices == partition].tobytes()


def a_full_partition_fails_both_ends(rank):
    with ScenicThread([None, PARTITION][rank]) as thread:
        thread.listen() if rank else thread.connect("b")
        with raises(ConnectionError, ["SCU refused", "partition is full"][rank]):
            if rank == 0:
                thread.send_rows([np.zeros(9, np.int32)])
            else:
                thread.receive_partitioned([np.int32], capacity=8)


def columns_of_another_type_fail_both_ends(rank):
    with ScenicThread([None, PARTITION][rank]) as thread:
        thread.listen() if rank else thread.connect("b")
        with raises(ConnectionError, ["other columns than float64", "columns differ"][rank]):
            if rank == 0:
                thread.send_rows([np.zeros(1)])
            else:
                thread.receive_partitioned([np.int64], capacity=8)


def another_key_fails_both_ends(rank):
    with ScenicThread(AES) as thread:
        thread.set_key(bytes(31) + bytes([rank]))
        with raises(ConnectionError, "both ends run aes, with different keys"):
            thread.listen(bytearray(8)) if rank else thread.connect("b")
        # What is left of a longer key does not count.
        thread.set_key(bytes(16))
        thread.listen(bytearray(8)) if rank else thread.connect("b")


def reads_are_counted_and_stay_within_the_buffer(rank):
    data = noise(5000).copy()
    with ScenicThread() as thread:
        if rank == 1:
            thread.listen(data)
            assert thread.wait_completed("remote_read") == 1
            return
        thread.connect("b")
        with raises(ValueError, "5000 bytes at offset 1 do not fit in the peer's buffer of 5000"):
            thread.write(data, 1)
        copy = bytearray(4999)
        thread.read(copy, 1)
        assert copy == data[1:].tobytes()


def a_wait_ends_when_the_peer_leaves(rank):
    with ScenicThread() as thread:
        thread.listen() if rank else thread.connect("b")
        if rank == 1:
            with raises(ConnectionError, "the peer left"):
                thread.wait_completed("remote_write")


OPERATORS = [pass_through, encryption, compression, partitioning]
OTHERS = [
    a_full_partition_fails_both_ends,
    columns_of_another_type_fail_both_ends,
    another_key_fails_both_ends,
    reads_are_counted_and_stay_within_the_buffer,
    a_wait_ends_when_the_peer_leaves,
]
run(OPERATORS + OTHERS, lossy=OPERATORS)
