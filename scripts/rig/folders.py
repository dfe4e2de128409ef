# SPDX-License-Identifier: MIT
"""The host's folders that guests can write to. Each has the same path in the guests."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from .workspace import CHECKOUT

# Each takes a slot on the guests' PCI bus.
MAX_SHARES = 8
# A share on or above one of these would hide the guests' system, and have their set-up write to
# the host's.
SYSTEM = (
    *("/cache", "/dev", "/etc", "/proc", "/sys", "/run/lock", "/run/netns", "/run/rig"),
    *("/usr/bin", "/usr/include", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/sbin"),
    *("/usr/share", "/var/lib/dpkg"),
)


@dataclass(frozen=True)
class Folders:
    host_files: Path
    """Where the build root shows the paths that the caller named."""
    start: Path
    """The folder in which the guests start."""
    shares: list[Path]
    """Those that are not in the checkout, or in each other."""

    def reach(self, path: Path) -> Path:
        """Where a path that the caller named is in the build root."""
        return self.host_files / path.relative_to("/")

    @property
    def in_checkout(self) -> bool:
        return self.start.is_relative_to(CHECKOUT)

    @property
    def home(self) -> str:
        """The guests write to their home, which must not be the host's."""
        return "/run/rig/home" if Path("/root") in self.shares else "/root"

    @property
    def tags(self) -> dict[str, Path]:
        """The shares, by their names in virtiofs."""
        return {f"share{index}": path for index, path in enumerate(self.shares)}

    def script(self) -> bytes:
        """Has scripts/guest/boot mount the shares."""
        lines = [shlex.join(["share", tag, str(path)]) for tag, path in self.tags.items()]
        return os.fsencode("\n".join([*lines, ""]))


def choose(host_files: Path, start: Path, others: list[Path]) -> Folders:
    """Raises ValueError, with a sentence for the user, if the guests cannot have these."""
    checkout = CHECKOUT if host_files == Path("/") else Path(os.environ["SCENIC_CHECKOUT_OUTSIDE"])
    shares: list[Path] = []
    for path in sorted({start, *others}):
        if any(path.is_relative_to(outer) for outer in (checkout, *shares)):
            continue
        if any(path.is_relative_to(own) or Path(own).is_relative_to(path) for own in SYSTEM):
            action = "start from" if path == start else "share"
            raise ValueError(f"the guests have a {path} of their own, so {action} another folder")
        shares.append(path)
    if len(shares) > MAX_SHARES:
        raise ValueError(f"at most {MAX_SHARES} folders can be shared, so share one that has them")
    if start.is_relative_to(checkout):
        start = CHECKOUT / start.relative_to(checkout)
    return Folders(host_files, start, shares)
