# SPDX-License-Identifier: MIT
"""Picks tests from the list and runs them."""

import argparse
import signal
import sys
from pathlib import Path

from rig.errors import RigError
from rig.workspace import BUILD, CHECKOUT, build

from . import batch, manifest
from .manifest import Test
from .report import Report

MANIFEST = CHECKOUT / "tools/testing/selftests/scenic/tests.list"
DEBUG_KERNEL = "--kernel debug"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="runner", description=__doc__)
    parser.add_argument("text", nargs="?", default="", help="only tests with this in their name")
    parser.add_argument("--full", action="store_true", help="the slow tests too")
    parser.add_argument("--debug", action="store_true", help="the debug kernel's tests instead")
    parser.add_argument("--list", action="store_true", help="only print the names")
    parser.add_argument("--verbose", action="store_true", help="show all that tests print")
    parser.add_argument("--patience", type=float, default=1, help="multiply deadlines by this")
    parser.add_argument("--manifest", type=Path, default=MANIFEST)
    parser.add_argument("--logs", type=Path, default=Path("build/test"))
    return parser.parse_args()


def _wanted(test: Test, options: argparse.Namespace) -> bool:
    return (
        options.text in test.name
        and (options.full or test.tier == "quick")
        and options.debug == (DEBUG_KERNEL in test.place)
    )


def _build(tests: list[Test], debug: bool) -> None:
    """Builds ahead, so that no test's deadline has to allow for it."""
    if any(not test.title.startswith("host/") for test in tests):
        print(f"Building in {BUILD}", flush=True)
        build(["module", "programs", "guest-tools", "selftests"])
    if debug:
        build(["module-debug"])
    if any(test.title == "compute/examples.sh" for test in tests):
        build(["wheel"])
    if any(test.title == "apps/gloo.sh" for test in tests):
        build(["gloo"])
    if any("--card rtl" in test.name or test.title.startswith("host/rtl.sh") for test in tests):
        build(["rtl-plain"])


def main() -> int:
    options = _parse()
    try:
        tests = [test for test in manifest.read(options.manifest) if _wanted(test, options)]
        if not tests:
            sys.exit(f"runner: no test of this tier has '{options.text}' in its name")
        if options.list:
            print(*(test.name for test in tests), sep="\n")
            return 0
        _build(tests, options.debug)
        report = Report(options.logs, options.verbose)
        batch.run_all(tests, options.patience, report)
    except (manifest.ManifestError, RigError) as error:
        sys.exit(f"runner: {error}")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0 if report.finish() else 1


if __name__ == "__main__":
    sys.exit(main())
