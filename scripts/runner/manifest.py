# SPDX-License-Identifier: MIT
"""Reads tests.list, whose format is described at its top."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from rig.workspace import BUILD

HOST = "host"
TIERS = ("quick", "full")


class ManifestError(Exception):
    """Its text names the line and the mistake."""


@dataclass(frozen=True)
class Test:
    place: str
    """The options of scripts/vm, or HOST, which may be followed by `--kernel debug`."""
    tier: str
    seconds: int
    title: str
    command: tuple[str, ...]

    @property
    def name(self) -> str:
        """Such as `net/ping.sh on pair --iommu`."""
        if self.place.startswith(HOST):
            return self.title
        return f"{self.title} on {self.place.removeprefix('--rig ')}"


def _test(line: str, place: str | None, folder: Path) -> Test:
    if place is None:
        raise ValueError("a test comes before the first heading")
    words = shlex.split(line)
    if len(words) < 3 or words[0] not in TIERS or not words[1].isdigit():
        raise ValueError("expected quick or full, then seconds, then a program")
    tier, seconds, source, *arguments = words
    program = folder / source
    if not program.is_file():
        raise ValueError(f"there is no {source}")
    if program.suffix == ".c":
        program = BUILD / "selftests" / source.removesuffix(".c")
    return Test(place, tier, int(seconds), shlex.join(words[2:]), (str(program), *arguments))


def read(path: Path) -> list[Test]:
    tests, place = [], None
    for number, text in enumerate(path.read_text().splitlines(), start=1):
        line = text.strip()
        if line.startswith("[") and line.endswith("]"):
            place = " ".join(line[1:-1].split())
        elif line and not line.startswith("#"):
            try:
                tests.append(_test(line, place, path.resolve().parent))
            except ValueError as error:
                raise ManifestError(f"{path}:{number}: {error}") from None
    return tests
