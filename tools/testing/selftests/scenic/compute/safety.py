#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The Python package on one host, with strangers, ends that disagree, children and threads."""

import contextlib
import mmap
import os
import socket
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import parties
from parties import AES, COMPRESS, PARTITION, PASS, REDUCE, raises
from scenic import DEFAULT_PORT, ScenicThread

POOL = ThreadPoolExecutor(8)
warnings.filterwarnings("ignore", ".*use of fork")


@contextlib.contextmanager
def threads(*scus, **options):
    """They are closed together, since each waits for its peer to close."""
    made = [ScenicThread(scu, **options) for scu in scus]
    try:
        yield made
    finally:
        list(POOL.map(ScenicThread.close, made))


def connect(source, sink, buffer=None):
    listening = POOL.submit(sink.listen, buffer)
    source.connect("a")
    listening.result()


def dial():
    """Gives a plain socket to the listener, once there is one."""
    while True:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("a", DEFAULT_PORT))
        time.sleep(0.01)


def a_listener_lends_nothing_to_strangers(_):
    buffer = np.zeros(4, np.uint8)
    with threads(None, None) as (source, sink):
        listening = POOL.submit(sink.listen, buffer)
        dial().close()
        with dial() as silent, ScenicThread(secret="what a stranger guesses") as stranger:
            with raises(ConnectionError, "another secret.*from an argument.*SCENIC_SECRET"):
                stranger.connect("a")
            source.connect("a")
            listening.result()
            # The magic and a nonce.
            assert len(silent.makefile("rb").read()) == 40
        source.write(b"mine")
    assert buffer.tobytes() == b"mine"


def the_secret_is_an_argument_or_a_variable_or_a_file(_):
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home):
        with threads(None, None) as pair:
            connect(*pair)
        file = Path(home, ".scenic-secret")
        with threads(None) as [source], threads(None, secret=file.read_text()) as [sink]:
            os.environ["SCENIC_SECRET"] = file.read_text().strip()
            file.chmod(0o644)
            connect(source, sink)
            POOL.submit(source.close)
        del os.environ["SCENIC_SECRET"]
        with ScenicThread() as thread, raises(OSError, "mode 644.*chmod 600"):
            thread.listen()
    with raises(ValueError, "has 5 bytes, and needs 16"):
        ScenicThread(secret=b"short")


def operators_that_do_not_fit_are_named(_):
    for scus, words in [
        ((None, COMPRESS), ("has no SCU", "runs compress")),
        ((COMPRESS, PASS), ("runs compress", "runs pass")),
        ((AES, REDUCE), ("runs aes", "runs reduce")),
    ]:
        with threads(*scus) as (source, sink):
            listening = POOL.submit(sink.listen, np.zeros(4, np.float32))
            with raises(ConnectionError, "this end {}, and the peer {}".format(*words)):
                source.connect("a")
            with raises(ConnectionError, "this end {1}, and the peer {0}".format(*words)):
                listening.result()


def reduce_takes_the_type_of_its_buffer(_):
    total = np.full(2, 0.5, np.float32)
    with threads(None, REDUCE) as (source, sink):
        connect(source, sink, total)
        with raises(ValueError, "cannot combine int32 with the float32"):
            source.write(np.ones(2, np.int32))
        with raises(ValueError, "runs partition: this end has no SCU, and the peer runs reduce"):
            source.send_rows([total])
        source.write(np.array([1, 2], np.float32))
    assert total.tolist() == [1.5, 2.5]


def allreduce_leaves_the_sum_of_a_lent_buffer_alone(_):
    total = np.full(2, 0.5, np.float32)
    with threads(None, REDUCE) as (source, sink):
        connect(source, sink, total)
        joining = POOL.submit(source.join, ["a", "a"], 1)
        sink.join(["a", "a"], 0)
        joining.result()
        with raises(ValueError, "another operation or type"):
            sink.allreduce(np.ones(2, np.int32), "max")
        source.write(np.array([1, 2], np.float32))
    assert total.tolist() == [1.5, 2.5]


def ranks_that_list_other_hosts_get_no_ring(_):
    with threads(None, None, None, timeout=2) as ranks:
        joins = [
            POOL.submit(thread.join, ["a"] * (3 if rank else 2), rank)
            for rank, thread in enumerate(ranks)
        ]
        errors = [join.exception() for join in joins]
    assert all(isinstance(error, ConnectionError | TimeoutError) for error in errors), errors
    assert any("of another job" in str(error) for error in errors), errors


def ranks_that_do_other_things_all_fail(_):
    floats, integers = np.ones(4, np.float32), np.zeros(4, np.int32)
    with threads(REDUCE, PARTITION) as (first, second):

        def join():
            joining = POOL.submit(second.join, ["a", "localhost"], 1, job="test")
            first.join(["localhost", "a"], 0, job="test")
            joining.result()

        join()
        other = POOL.submit(second.broadcast, integers)
        with raises(ConnectionError, "rank 1 has given another operation, type or root"):
            first.broadcast(floats)
        assert isinstance(other.exception(), ConnectionError) and not integers.any()
        join()
        with raises(ConnectionError, "this end runs reduce, and rank 1 runs partition"):
            first.allreduce(floats)


def a_child_is_refused_and_harms_nothing(_):
    buffer = np.zeros(4, np.uint8)
    with threads(PASS, None, None) as (source, sink, busy):
        connect(source, sink, buffer)
        # The child inherits the lock of this call, and not the thread that would release it.
        listening = POOL.submit(busy.listen)
        dial().close()
        if not (child := os.fork()):
            status = 1
            try:
                for thread in (source, busy):
                    for method, *arguments in [
                        (thread.write, b"kid!"),
                        (thread.read, bytearray(4)),
                        (thread.set_csr, 1, 0),
                        (thread.get_completed, "local_write"),
                        (thread.wait_completed, "local_write"),
                        (thread.connect, "a"),
                    ]:
                        with raises(ValueError, "belongs to the parent"):
                            method(*arguments)
                    thread.close()
                del source._native, sink._native
                ScenicThread().close()
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        assert not buffer.any() and source.get_csr(0) == 0 and not listening.done()
        source.write(b"mine")
        assert buffer.tobytes() == b"mine"


def closing_ends_the_waits_of_other_threads(_):
    with ScenicThread(timeout=None) as thread:
        calls = [POOL.submit(thread.wait_completed, "remote_write"), POOL.submit(thread.listen)]
        dial().close()
    for call in calls:
        with raises(ConnectionError, "the thread was closed"):
            call.result()


def advice_follows_the_errno(_):
    with (
        tempfile.TemporaryFile(dir="build") as file,
        threads(None, None) as (source, sink),
    ):
        file.truncate(mmap.PAGESIZE)
        connect(source, sink, bytearray(mmap.PAGESIZE))
        with raises(OSError, r"^\[Errno 14\](?!.*ulimit).*a file on disk"):
            source.read(mmap.mmap(file.fileno(), 0))


parties.lead(
    [
        a_listener_lends_nothing_to_strangers,
        the_secret_is_an_argument_or_a_variable_or_a_file,
        operators_that_do_not_fit_are_named,
        reduce_takes_the_type_of_its_buffer,
        allreduce_leaves_the_sum_of_a_lent_buffer_alone,
        ranks_that_list_other_hosts_get_no_ring,
        ranks_that_do_other_things_all_fail,
        a_child_is_refused_and_harms_nothing,
        closing_ends_the_waits_of_other_threads,
        advice_follows_the_errno,
    ]
)
