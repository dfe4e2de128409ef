# SPDX-License-Identifier: MIT
"""Direct use of one SCU."""

import os
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arrays import usable, view

DEFAULT_PORT = 18488
Counter = Literal["local_read", "local_write", "remote_read", "remote_write"]
Operation = Literal["sum", "min", "max"]


def unsigned(name: str, value: int, bits: int = 32) -> int:
    if not 0 <= value < 1 << bits:
        raise ValueError(f"{name} cannot be {value}")
    return value


class ScenicThread:
    """A user of the card, with one of its stream compute units (SCUs) if `scu_id` is given.

    It can connect to one peer, and join one ring. Arrays are NumPy's, PyTorch's on the CPU, or any
    contiguous buffers, and are never copied. No call holds the GIL while it waits, and `timeout`
    bounds each in seconds. A call that fails midway closes its connection or ring.

    Peers must prove that they know `secret`, of 16 bytes or more. Without it that is SCENIC_SECRET
    in the environment, or else the file ~/.scenic-secret, which is made on first use.

    In a forked child every method but `close`, which does nothing there, raises ValueError.
    """

    def __init__(
        self,
        scu_id: int | None = None,
        *,
        device: str | None = None,
        timeout: float | None = 60,
        secret: str | bytes | None = None,
    ) -> None:
        scu = None if scu_id is None else unsigned("the SCU", scu_id)
        self._native = _native.Thread(
            device, scu, os.fsencode(secret) if isinstance(secret, str) else secret
        )
        self.scu_id = scu_id
        self.timeout = timeout

    def close(self) -> None:
        """Wipes and frees the SCU. It waits up to 2 seconds for each peer to close too.

        A call that waits in another thread ends with ConnectionError.
        """
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def operator(self) -> str | None:
        """What the SCU runs, such as "aes"."""
        return self._native.operator

    def set_csr(self, value: int, index: int) -> None:
        """Writes a 64-bit register of the SCU."""
        self._native.set_register(unsigned("the index", index), unsigned("the value", value, 64))

    def get_csr(self, index: int) -> int:
        """Reads one. Those that hold a key give zero."""
        return self._native.register(unsigned("the index", index))

    def set_key(self, key: bytes) -> None:
        """Gives an SCU that runs "aes" a key of 16 or 32 bytes. The card chooses the nonces."""
        self._native.set_key(key)

    def listen(
        self, buffer: Any = None, *, port: int = DEFAULT_PORT, wire_format: str | None = None
    ) -> None:
        """Waits for a peer that proves the secret, which may then read and write `buffer`.

        Both ends fail if their operators do not fit. `wire_format` says that this end sends and
        expects what the operator of that name does, or "plain" data, whatever its own SCU runs.
        """
        self._connect(None, port, buffer, wire_format)

    def connect(
        self,
        host: str,
        buffer: Any = None,
        *,
        port: int = DEFAULT_PORT,
        wire_format: str | None = None,
    ) -> None:
        """Connects to the thread that listens on `host`, or that soon will. See `listen`."""
        self._connect(host, port, buffer, wire_format)

    def _connect(self, host: str | None, port: int, buffer: Any, wire_format: str | None) -> None:
        lent = None if buffer is None else view(buffer)
        exposed = None if lent is None else (lent.bytes, lent.dtype)
        port = unsigned("the port", port, 16)
        self._native.connect(host, port, exposed, wire_format, self.timeout)

    def write(self, data: Any, offset: int = 0) -> None:
        """Writes `data`, through the SCUs of both ends, to this byte of the peer's buffer."""
        source = view(data)
        offset = unsigned("the offset", offset, 64)
        self._native.write(source.bytes, source.dtype, offset, self.timeout)

    def read(self, data: Any, offset: int = 0) -> None:
        """Fills `data` from this byte of the peer's buffer."""
        self._native.read(view(data).bytes, unsigned("the offset", offset, 64), self.timeout)

    def get_completed(self, counter: Counter) -> int:
        """How many such messages have finished on the connection. It makes no system call."""
        return self._native.completed(counter)

    def wait_completed(self, counter: Counter, count: int = 1) -> int:
        """Waits until `get_completed` reaches `count`, and returns its value.

        It raises ConnectionError if the peer leaves first, or the card or the connection fails.
        """
        return self._native.wait(counter, unsigned("the count", count, 64), self.timeout)

    def send_rows(self, columns: Sequence[Any]) -> None:
        """Sends a table, with its keys first, to a peer that calls `receive_partitioned`."""
        views = [view(column) for column in columns]
        types = [each.dtype for each in views]
        self._native.send_rows([(each.bytes, each.width) for each in views], types, self.timeout)

    def receive_partitioned(
        self, dtypes: Sequence[DTypeLike], *, capacity: int, keys: int = 1, partitions: int = 16
    ) -> list[list[NDArray[Any]]]:
        """Has an SCU that runs "partition" sort the peer's rows by a hash of `keys` columns.

        It returns the columns of each partition, with the rows in the order they were sent. A
        partition with more than `capacity` rows fails the call at both ends.
        """
        kinds = [usable(np.dtype(dtype)) for dtype in dtypes]
        layout = _native.Partitioning(
            [kind.itemsize for kind in kinds],
            unsigned("the number of keys", keys),
            unsigned("the number of partitions", partitions),
            unsigned("the capacity", capacity),
        )
        buffer = np.empty(layout.buffer_bytes(), np.uint8)
        types = [kind.name for kind in kinds]
        self._native.receive_rows(layout, types, buffer, self.timeout)
        return [
            [buffer[start:end].view(kind) for (start, end), kind in zip(spans, kinds, strict=True)]
            for spans in layout.contents(buffer)
        ]

    def join(
        self,
        hosts: Sequence[str],
        rank: int,
        *,
        port: int = DEFAULT_PORT + 1,
        job: str | None = None,
    ) -> None:
        """Forms a ring with a thread on each of `hosts`. Rank n listens at `port` + n.

        All ranks must be of one `job`. Without a name, here or as SCENIC_JOB in the environment, a
        job is known by `hosts`, `port` and the id that its launcher has given it.
        """
        if isinstance(hosts, str):
            raise TypeError("hosts must be a list of names")
        rank, port = unsigned("the rank", rank), unsigned("the port", port, 16)
        self._native.join(list(hosts), rank, port, job, self.timeout)

    def allreduce(self, array: Any, op: Operation = "sum", *, bfloat16: bool = False) -> None:
        """Combines the arrays of all ranks in place, on SCUs that run "reduce".

        Values are int32, float32 or bfloat16. With `bfloat16`, a uint16 array holds the latter.
        """
        target = view(array)
        self._native.allreduce(target.bytes, op, target.dtype, bool(bfloat16), self.timeout)

    def broadcast(self, array: Any, root: int = 0) -> None:
        """Fills the array of every rank with that of `root`. All have one dtype, or are bytes."""
        target = view(array)
        self._native.broadcast(target.bytes, target.dtype, unsigned("the root", root), self.timeout)
