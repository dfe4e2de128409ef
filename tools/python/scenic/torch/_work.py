# SPDX-License-Identifier: MIT
"""The library's work, in the shapes that PyTorch awaits: a Work and a Future."""

import atexit
import contextlib
import ctypes
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from .. import _group, _native

EXIT_SECONDS = 5


def finish(steps: Sequence[_native.Work], seconds: float | None = None) -> int | None:
    """Waits for all `steps`, and raises what PyTorch's own backends do. Gives the last's source."""
    end, source = None if seconds is None else time.monotonic() + seconds, None
    try:
        for step in steps:
            source = step.wait(None if end is None else max(end - time.monotonic(), 0))
    except OSError as error:
        raise dist.DistBackendError(f"scenic: {error}") from error
    return source


class _Waiters:
    """Threads that complete futures, one for each future that is pending.

    A future's callback may itself wait for a later future, as PowerSGD's does. The threads are
    daemons, because a pool's would hold up the exit until their work had timed out.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._changed = threading.Condition()
        self._threads = self._pending = 0

    def run(self, job: Callable[[], None]) -> None:
        with self._changed:
            if self._pending == self._threads:
                threading.Thread(target=self._serve, name="scenic-future", daemon=True).start()
                self._threads += 1
            self._pending += 1
        self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()
            with self._changed:
                self._pending -= 1
                self._changed.notify_all()

    def drain(self) -> None:
        """A daemon that is still in PyTorch's code when the interpreter ends aborts the process."""
        _group.close_all()
        with self._changed:
            self._changed.wait_for(lambda: self._pending == 0, EXIT_SECONDS)


_waiters = _Waiters()
atexit.register(_waiters.drain)
os.register_at_fork(after_in_child=_waiters.reset)


def _owners(work: Any) -> int:
    """How many references the C++ half of a Work has. Its Python half holds one.

    PyTorch has no call for this. A pybind11 object has the address of its C++ half after Python's
    header, and that half has the count after the address of its virtual table.
    """
    address = ctypes.c_size_t.from_address(id(work) + object.__basicsize__).value
    return ctypes.c_uint32.from_address(address + ctypes.sizeof(ctypes.c_void_p)).value


class Work(dist.Work):
    """What a collective returns.

    PyTorch's C++ code, such as DistributedDataParallel's, holds only the C++ half of this object.
    If the Python half went meanwhile, `wait` would be the base class's, which never returns. So
    that half outlives its last reference for as long as the other has an owner.
    """

    def __init__(self, steps: Sequence[_native.Work], outputs: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._steps, self._outputs = steps, list(outputs)
        for work in list(_held_by_torch):
            if _owners(work) == 1:
                _held_by_torch.discard(work)

    def __del__(self) -> None:
        # At the very end of the process, the module's names are gone.
        with contextlib.suppress(AttributeError, TypeError):
            if self._steps is not None and _owners(self) > 1:
                _held_by_torch.add(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        """A timeout of zero means none. One that passes leaves the work running."""
        finish(self._steps, timeout.total_seconds() if timeout else None)
        return True

    def is_completed(self) -> bool:
        return all(step.done() for step in self._steps)

    def exception(self) -> Exception | None:
        try:
            finish([step for step in self._steps if step.done()])
        except RuntimeError as error:
            return error
        return None

    def is_success(self) -> bool:
        return self.is_completed() and self.exception() is None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def source_rank(self) -> int:
        if (source := finish(self._steps)) is None:
            raise ValueError("only the work of a receive has a source rank")
        return source

    _source_rank = source_rank

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        steps, outputs = self._steps, self._outputs

        def value(_: object) -> list[torch.Tensor]:
            finish(steps)
            return outputs

        def complete() -> None:
            with contextlib.suppress(dist.DistBackendError):
                finish(steps)
            ended.set_result(None)

        # C++ code sees an error only if a callback raises it. `set_exception` makes it a value.
        ended: torch.futures.Future[None] = torch.futures.Future()
        future = ended.then(value)
        if self.is_completed():
            complete()
        else:
            _waiters.run(complete)
        return future


_held_by_torch: set[Work] = set()


def _check_layout() -> None:
    work = Work([], [])
    alone, boxed = _owners(work), work.boxed()
    if (alone, _owners(work)) != (1, 2):
        raise ImportError(f"scenic.torch does not support PyTorch {torch.__version__}")
    del boxed


_check_layout()
