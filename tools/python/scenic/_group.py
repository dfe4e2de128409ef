# SPDX-License-Identifier: MIT
"""Asynchronous collectives and messages among the ranks of a job."""

import atexit
import json
import os
import pickle
import secrets
import weakref
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from . import _native
from ._arrays import Memory, memory, width
from ._native import Work
from ._thread import DEFAULT_PORT, unsigned

Reduction = Literal["sum", "avg", "product", "min", "max", "and", "or", "xor"]

_open_groups: weakref.WeakSet[_native.Group] = weakref.WeakSet()


@atexit.register
def close_all() -> None:
    """Lets the peers know that this process has left, and has not died."""
    for group in list(_open_groups):
        group.close()


class Store(Protocol):
    """A table that all ranks of a job can reach, such as one of PyTorch's stores."""

    def set(self, key: str, value: str, /) -> object: ...

    def get(self, key: str, /) -> bytes:
        """Waits until the key has been set."""


class Counters(NamedTuple):
    """What one rank has done in a group. All but the last count bytes."""

    reduced_by_card: int
    """The values from other ranks that its card has combined with its own."""
    reduced_by_host: int
    """Those that its processor has combined."""
    sent: int
    """The payload that it has put on the wire."""
    staged: int
    """What it has sent or received through the group's own buffers, and not in place."""
    registrations: int
    """How often it has registered the program's memory."""


def _input(data: Any) -> Memory:
    return memory(data, is_output=False)


def _output(data: Any) -> Memory:
    return memory(data, is_output=True)


def _pickled(value: object) -> Any:
    return np.frombuffer(pickle.dumps(value), np.uint8)


class Group:
    """One rank of a group with a rank on each of `hosts`, which may name a host several times.

    Rank n listens at `port` + n until all have come. `secret` and `job` are as for ScenicThread.
    `device` is the name or an IP address of any RoCEv2 device. `timeout` bounds the joining, and
    then each request from when its turn has come, in seconds.

    The methods take contiguous NumPy arrays, PyTorch tensors on the CPU, or other buffers. They
    return a Work at once, except for those on objects. Where one takes a part for each rank, that
    is a list of arrays, or one array that is split evenly. All ranks must start the same
    collectives in the same order. After a failure all work raises, and a new group is needed.
    """

    def __init__(
        self,
        hosts: Sequence[str],
        rank: int,
        *,
        port: int = DEFAULT_PORT + 1,
        device: str | None = None,
        timeout: float | None = 1800,
        secret: str | bytes | None = None,
        job: str | None = None,
    ) -> None:
        if isinstance(hosts, str):
            raise TypeError("the hosts must be a list of names, and not one string")
        rank, port = unsigned("the rank", rank), unsigned("the port", port, 16)
        secret = os.fsencode(secret) if isinstance(secret, str) else secret
        self._adopt(_native.Group(list(hosts), rank, port, device, secret, job, timeout))

    @classmethod
    def from_store(
        cls,
        store: Store,
        rank: int,
        size: int,
        *,
        device: str | None = None,
        timeout: float | None = 1800,
    ) -> Self:
        """Meets the other ranks through `store`, which must not have served a group before.

        Rank 0 puts a random secret there. If SCENIC_SECRET is set, the ranks must know that too.
        """
        if not 0 <= rank < size:
            raise ValueError(f"there is no rank {rank} among {size}")
        if size == 1:
            return cls(["localhost"], 0)
        try:
            member = _native.Member(device)
        except OSError as error:
            # The others would otherwise wait for this rank until their timeout.
            store.set(f"scenic/{rank}", json.dumps({"error": str(error)}))
            raise
        own = {"address": member.address(), "secret": secrets.token_hex(32) if rank == 0 else None}
        store.set(f"scenic/{rank}", json.dumps(own))
        entries = []
        for peer in range(size):
            entries.append(json.loads(store.get(f"scenic/{peer}")))
            if why := entries[peer].get("error"):
                raise ConnectionError(f"rank {peer} has failed: {why}")
        places = [tuple(entry["address"]) for entry in entries]
        group = cls.__new__(cls)
        group._adopt(member.connect(places, rank, entries[0]["secret"].encode(), timeout))
        return group

    def _adopt(self, native: _native.Group) -> None:
        self._native = native
        self.rank, self.size = native.rank, native.size
        _open_groups.add(native)

    def close(self) -> None:
        """Leaves the group. Work that has not ended fails."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def scu(self) -> int | None:
        """The SCU that reduces for this rank. Without one, the host does."""
        return self._native.scu

    def counters(self) -> Counters:
        """What this rank has done so far."""
        return Counters(*self._native.counters())

    def scu_received_bytes(self) -> int | None:
        """The card's own count of what that SCU has taken from the wire, for all who share it."""
        return self._native.scu_received_bytes()

    def _parts(
        self, data: Any, counts: Sequence[int] | None = None, *, is_output: bool
    ) -> list[Memory] | tuple[Memory, list[int] | None]:
        if isinstance(data, list | tuple):
            if counts is not None:
                raise ValueError("counts split one array, and not a list of them")
            return [memory(part, is_output=is_output) for part in data]
        whole, each = memory(data, is_output=is_output), width(data)
        if counts is not None:
            return whole, [unsigned("a count", count, 56) * each for count in counts]
        if whole[1] % (each * self.size):
            raise ValueError(f"{whole[1] // each} values do not split among {self.size} ranks")
        return whole, None

    def barrier(self) -> Work:
        """Ends once all ranks have started it."""
        return self._native.barrier()

    def all_reduce(self, data: Any, op: Reduction = "sum", *, compress: bool = False) -> Work:
        """Replaces `data` by the combination of all ranks'. Every rank gets the same bits.

        With `compress`, float32 travels as bfloat16, and is still combined as float32.
        """
        return self._native.all_reduce(_output(data), op, compress)

    def reduce(
        self, data: Any, root: int = 0, op: Reduction = "sum", *, compress: bool = False
    ) -> Work:
        """Does the same on `root` alone."""
        own = memory(data, is_output=root == self.rank)
        return self._native.reduce(own, op, compress, unsigned("the root", root))

    def broadcast(self, data: Any, root: int = 0) -> Work:
        """Replaces `data` by that of `root`."""
        own = memory(data, is_output=root != self.rank)
        return self._native.broadcast(own, unsigned("the root", root))

    def all_gather(self, parts: Any, data: Any) -> Work:
        """Fills `parts` with each rank's `data`."""
        return self._native.all_gather(self._parts(parts, is_output=True), _input(data))

    def reduce_scatter(
        self, output: Any, parts: Any, op: Reduction = "sum", *, compress: bool = False
    ) -> Work:
        """Fills `output` with the combination of all ranks' parts for this one."""
        inputs = self._parts(parts, is_output=False)
        return self._native.reduce_scatter(_output(output), inputs, op, compress)

    def all_to_all(
        self,
        outputs: Any,
        inputs: Any,
        output_counts: Sequence[int] | None = None,
        input_counts: Sequence[int] | None = None,
    ) -> Work:
        """Sends each rank its input, and fills its output. Counts of values split an array."""
        return self._native.all_to_all(
            self._parts(outputs, output_counts, is_output=True),
            self._parts(inputs, input_counts, is_output=False),
        )

    def gather(self, parts: Any, data: Any, root: int = 0) -> Work:
        """Fills the `parts` of `root` with each rank's `data`. The others give None."""
        outputs = None if parts is None else self._parts(parts, is_output=True)
        return self._native.gather(outputs, _input(data), unsigned("the root", root))

    def scatter(self, output: Any, parts: Any, root: int = 0) -> Work:
        """Fills each rank's `output` from the `parts` of `root`. The others give None."""
        inputs = None if parts is None else self._parts(parts, is_output=False)
        return self._native.scatter(_output(output), inputs, unsigned("the root", root))

    def send(self, data: Any, to: int, tag: int = 0) -> Work:
        """Ends once rank `to` has received `data`. Messages with one tag keep their order."""
        return self._native.send(_input(data), unsigned("the rank", to), tag)

    def recv(self, data: Any, source: int | None = None, tag: int = 0) -> Work:
        """Fills `data` with a message of its size and dtype, from `source` or else any rank."""
        source = None if source is None else unsigned("the rank", source)
        return self._native.recv(_output(data), source, tag)

    def _exchange_objects(self, outgoing: dict[int, Any]) -> list[Any]:
        """Sends pickles to these ranks. Gives what each rank has sent to this one, or None."""
        pickles = [outgoing.get(rank, b"") for rank in range(self.size)]
        lengths = np.zeros(self.size, np.int64)
        self.all_to_all(lengths, np.array([len(it) for it in pickles], np.int64)).wait()
        incoming = [bytearray(length) for length in lengths.tolist()]
        self.all_to_all(incoming, pickles).wait()
        return [pickle.loads(it) if it else None for it in incoming]

    def all_gather_object(self, value: object) -> list[Any]:
        """Gives each rank's `value`. Like the other methods on objects, it pickles and waits."""
        return self._exchange_objects(dict.fromkeys(range(self.size), _pickled(value)))

    def broadcast_object(self, value: object, root: int = 0) -> Any:
        """Gives the `value` of `root`."""
        data = _pickled(value if self.rank == root else None)
        length = np.array([len(data)], np.int64)
        self.broadcast(length, root).wait()
        data = data if self.rank == root else bytearray(length.item())
        self.broadcast(data, root).wait()
        return pickle.loads(data)

    def gather_object(self, value: object, root: int = 0) -> list[Any] | None:
        """Gives each rank's `value` on `root`, and None elsewhere."""
        self.broadcast(bytearray(), root).wait()  # The ranks must agree on the root.
        values = self._exchange_objects({root: _pickled(value)})
        return values if self.rank == root else None

    def scatter_object(self, values: Sequence[object] | None, root: int = 0) -> Any:
        """Gives each rank its own of the `values` of `root`."""
        own = list(values or []) if self.rank == root else []
        if self.rank == root and len(own) != self.size:
            raise ValueError(f"there are {len(own)} values for {self.size} ranks")
        self.broadcast(bytearray(), root).wait()  # The ranks must agree on the root.
        return self._exchange_objects(dict(enumerate(map(_pickled, own))))[root]

    def send_object(self, value: object, to: int, tag: int = 0) -> None:
        """Sends `value` to a rank that calls `recv_object`."""
        data = _pickled(value)
        self.send(np.array([len(data)], np.int64), to, tag).wait()
        self.send(data, to, tag).wait()

    def recv_object(self, source: int | None = None, tag: int = 0) -> Any:
        """Gives the next value from `source`, or else from any rank."""
        length = np.zeros(1, np.int64)
        source = self.recv(length, source, tag).wait()
        data = bytearray(length.item())
        self.recv(data, source, tag).wait()
        return pickle.loads(data)
