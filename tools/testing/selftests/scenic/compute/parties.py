# SPDX-License-Identifier: MIT
"""Runs one list of cases on several hosts at once, and reports in KTAP. Each case gets its rank."""

import contextlib
import os
import re
import subprocess
import sys
import traceback

import numpy as np

PASS, REDUCE, AES, PARTITION, COMPRESS = range(5)
HOSTS = ["a", "b", "c", "d"] if os.environ["RIG"] == "quad" else ["a", "b"]
OTHERS = [["peer"], ["ip", "netns", "exec", "c"], ["ip", "netns", "exec", "d"]][: len(HOSTS) - 1]


@contextlib.contextmanager
def raises(kind, pattern):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), f"{error!r} does not match {pattern!r}"
    else:
        raise AssertionError(f"no {kind.__name__} for {pattern!r}")


def control(*words):
    if os.environ["RIG"] == "mock":
        return ""
    return subprocess.check_output(["model-control", *words], text=True)


def to_bfloat16(values):
    """Rounds to the nearest even, by the definition and in float64."""
    with np.errstate(all="ignore"):
        exact = values.astype(np.float64)
        step = 2.0 ** (np.maximum(np.frexp(exact)[1], -125) - 8)
        rounded = (np.rint(exact / step) * step).astype(np.float32)
    return (rounded.view(np.uint32) >> 16).astype(np.uint16)


def from_bfloat16(halves):
    return (halves.astype(np.uint32) << 16).view(np.float32)


def _passes(case, rank):
    try:
        case(rank)
    except Exception:
        for line in traceback.format_exc().splitlines():
            print(f"# rank {rank}: {line}", file=sys.stderr, flush=True)
        return False
    return True


def follow(cases, rank):
    for line in sys.stdin:
        print(int(_passes(cases[int(line)], rank)), flush=True)


def lead(cases, lossy=(), followers=()):
    """Runs them as rank 0. Each of the `followers` is the command that reaches another host."""

    def start(rank, prefix):
        command = [*prefix, sys.executable, sys.argv[0], str(rank)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    others = [start(rank, prefix) for rank, prefix in enumerate(followers, start=1)]
    plan = [(case, 0) for case in cases] + [(case, 0.02) for case in lossy]
    print(f"KTAP version 1\n1..{len(plan)}", flush=True)
    failures = 0
    for number, (case, loss) in enumerate(plan, start=1):
        before = control("faults")
        control("loss", str(loss))
        for other in others:
            print(cases.index(case), file=other.stdin, flush=True)
        verdicts = [_passes(case, 0), *(other.stdout.readline() == "1\n" for other in others)]
        control("loss", "0")
        passed = all(verdicts) and (not loss or control("faults") != before)
        failures += not passed
        name = case.__name__.replace("_", " ") + (" under loss" if loss else "")
        print("ok" if passed else "not ok", number, name, flush=True)
    for other in others:
        other.communicate()
    sys.exit(failures != 0)


def run(cases, lossy=()):
    """Runs all `cases`, and then again under frame loss those that are also in `lossy`."""
    if len(sys.argv) > 1:
        follow(cases, int(sys.argv[1]))
    else:
        lead(cases, lossy, OTHERS)
