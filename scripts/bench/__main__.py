# SPDX-License-Identifier: MIT
"""Measures each rig in turn, for several rounds, so that a busy spell hits all of them alike."""

import argparse
import itertools
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from rig import accelerator
from rig.workspace import BUILD, CHECKOUT, build

from . import collectives, plots
from .jobs import BASELINES, CARD, JOBS, NATIVE, RDMA_MTU, RIGS, Job
from .results import Results

OUTPUT = BUILD / "bench"
SEPARATOR = "@@ next job"
MEMORY_MIB = 2048
# The guest's clock follows its instructions, so its timers cost the same on a slow host.
COUNTING = (
    "-icount shift=0 -qmp unix:/run/bench-qmp,server=on,wait=off"
    " -chardev socket,id=counter,path=/run/bench-qmp -device virtio-serial-pci,id=counting"
    " -device virtserialport,bus=counting.0,chardev=counter,name=qmp"
)


def _runs(jobs: list[Job]) -> list[list[Job]]:
    """Neighbours with the same command share its run."""
    return [list(run) for _, run in itertools.groupby(jobs, lambda job: (job.command, job.mtu))]


def _script(jobs: list[Job]) -> str:
    lines, mtu = [], RDMA_MTU
    for job, *_ in _runs(jobs):
        if job.mtu != mtu:
            mtu = job.mtu
            lines += [f"export RIG_MTU={mtu}; peer rig-up; rig-up"]
        lines += [f"echo {SEPARATOR}"]
        lines += [f"timeout {job.seconds} bash -c {shlex.quote(job.command)} 2>&1"]
    return "\n".join([*lines, "true"])


def _command(rig: str, jobs: list[Job]) -> list[str]:
    script = _script(jobs)
    if rig == NATIVE:
        return ["bash", "-c", script]
    options = ["--rig", rig, "--mtu", str(RDMA_MTU), "--memory", str(MEMORY_MIB)]
    command = [str(CHECKOUT / "scripts/vm"), *options]
    if jobs[0].counted:
        command = ["env", "SCENIC_ACCEL=tcg", *command, "--qemu", COUNTING]
    return [*command, script]


def _measure(rig: str, jobs: list[Job], results: Results, log: Path) -> bool:
    """Returns whether every job gave a figure."""
    command = _command(rig, jobs)
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace")
    log.write_text(run.stdout)
    complete = run.returncode == 0
    outputs = zip(_runs(jobs), run.stdout.split(SEPARATOR)[1:], strict=False)
    for job, output in ((job, output) for readers, output in outputs for job in readers):
        try:
            results.add(job, rig if rig in BASELINES else CARD, job.read(output))
        except ValueError:
            print(f"bench: {job.name} gave no figure on {rig}; see {log}", file=sys.stderr)
            complete = False
    return complete


def _machine() -> dict[str, str | int]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "processor": model[1] if model else "unknown",
        "cores": os.process_cpu_count() or 0,
        "accelerator": accelerator.choose(),
        "guest_kernel": os.environ["KERNEL_RELEASE"],
    }


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.PatternError as error:
        raise argparse.ArgumentTypeError(f"'{text}' is no regular expression: {error}") from error


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument(
        "text", nargs="?", default="", type=_pattern, help="only jobs whose name matches this"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("there must be at least one round")
    known = [*JOBS, *collectives.JOBS]
    jobs = [job for job in known if re.search(options.text, job.name)]
    if not jobs:
        parser.error("no job's name matches that. They are:\n" + "\n".join(j.name for j in known))

    OUTPUT.mkdir(parents=True, exist_ok=True)
    build(["bench-tools"])
    results, complete = Results(), True
    for number in range(1, options.rounds + 1):
        for counted, rig in itertools.product((False, True), RIGS):
            if its_jobs := [job for job in jobs if rig in job.rigs and job.counted == counted]:
                print(f"Round {number} of {options.rounds}, rig {rig}", file=sys.stderr)
                log = OUTPUT / f"{rig}{'-counted' * counted}-{number}.log"
                complete &= _measure(rig, its_jobs, results, log)

    machine = _machine()
    (OUTPUT / "results.json").write_text(results.to_json(jobs, machine))
    plots.draw(results, OUTPUT)
    print(results.table(jobs))
    facts = ", ".join(f"{name} {value}" for name, value in machine.items())
    print(f"\nNo figure is of hardware: the cards and NICs are emulated, on {facts}.")
    print(f"The JSON, plots and logs are in {OUTPUT.relative_to(CHECKOUT)}.")
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
