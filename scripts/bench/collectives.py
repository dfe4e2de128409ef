# SPDX-License-Identifier: MIT
"""The jobs that compare the PyTorch backend with Gloo. All of them read one run."""

from .jobs import CARD, KIB, MIB, PROGRAMS, Figures, Job, job_name, numbers

SIZES = [KIB << shift for shift in range(0, 17, 2)]
COMMAND = f"{PROGRAMS}/collectives.py {' '.join(map(str, SIZES))}"
# Most of it goes to importing PyTorch under emulation.
SECONDS = 1800


def _pair(name: str, key: str | int, figure: str, unit: str, target: float | None) -> list[Job]:
    def job(backend: str, yardstick: str | None = None) -> Job:
        def read(output: str) -> Figures:
            return {"value": numbers(rf"^{key} {backend} {figure} ([\d.]+)$", output)[0]}

        return Job(
            f"PyTorch {name}, {backend}, {figure}",
            unit,
            COMMAND,
            read,
            target=target if yardstick else None,
            yardstick=yardstick,
            rigs=(CARD,),
            seconds=SECONDS,
        )

    gloo = job("gloo")
    return [gloo, job("scenic", gloo.name)]


def _all_reduce(size: int) -> list[Job]:
    name, is_large = job_name("all_reduce", size), size >= MIB
    return [
        *_pair(name, size, "time", "µs", 2 if is_large else 1),
        *_pair(name, size, "processor", "CPU µs", 3 if is_large else None),
    ]


JOBS = [
    *(job for size in SIZES for job in _all_reduce(size)),
    *_pair("training step", "step", "time", "µs", None),
    *_pair("training step", "step", "waiting", "% of a step", None),
]
