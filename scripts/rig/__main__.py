# SPDX-License-Identifier: MIT
"""Builds, runs a rig, and explains a failure."""

import os
import signal
import sys
from pathlib import Path

from . import logs, packages, topology
from .errors import RIG_FAILED, OutOfMemory, RigError
from .options import MODULE_TARGETS, Options, parse
from .session import Session
from .workspace import Workspace, as_outside, build, runs_from


def _targets(options: Options) -> list[str]:
    targets = ["guest-tools", "selftests"] if options.folders.in_checkout else ["guest-tools"]
    if topology.has_card(options.rig):
        targets += [*(MODULE_TARGETS[kernel] for kernel in options.kernels.values()), "programs"]
    if options.card == "rtl":
        targets += ["rtl-fst" if options.waves else "rtl-plain"]
    return targets


def _explain(workspace: Workspace) -> None:
    for pattern in ("kernel-*", "model", "qemu-*", "virtiofsd-*"):
        for path in sorted(workspace.logs.glob(f"{pattern}.log")):
            logs.show(path)


def _logs_for_caller(options: Options, workspace: Workspace) -> Path:
    if options.logs:
        return options.logs / workspace.logs.name
    return os.environ["SCENIC_CHECKOUT_OUTSIDE"] / as_outside(workspace.logs)


def _run(options: Options, layer: Path | None) -> int:
    folders = options.folders
    with Workspace(
        runs_from(folders.start), options.logs and folders.reach(options.logs)
    ) as workspace:
        where = _logs_for_caller(options, workspace)
        try:
            status = Session(options, workspace).run(layer)
        except RigError as error:
            if not isinstance(error, OutOfMemory):
                _explain(workspace)
            raise RigError(f"{error}; see {where}") from None
        # Another project's failure is seldom the kernel's doing, and its own output matters most.
        if status != 0 and not options.interactive:
            if folders.in_checkout:
                _explain(workspace)
            print(f"vm: the command ended with status {status}; see {where}", file=sys.stderr)
        return status


def _stop(*_: object) -> None:
    raise RigError("told to stop")


def main() -> int:
    options = parse(sys.argv[1:])
    signal.signal(signal.SIGTERM, _stop)
    try:
        with packages.layer(options.packages) as layer:
            if options.build:
                build(_targets(options))
            return _run(options, layer)
    except RigError as error:
        print(f"vm: {error}", file=sys.stderr)
        return RIG_FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE


if __name__ == "__main__":
    sys.exit(main())
