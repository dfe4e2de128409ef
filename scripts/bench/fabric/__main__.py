# SPDX-License-Identifier: MIT
"""Simulates scenarios, plots them, and says of each target whether it is met."""

import argparse
import dataclasses
import json
import math
import sys
from pathlib import Path

from rig.errors import RigError
from rig.workspace import BUILD, build

from . import plots, tables
from .scenarios import SCENARIOS, Scenario, own
from .simulator import Runs, SimulatorError, simulate
from .targets import Verdict

MISSED, FAILED = 1, 2


def _options() -> tuple[argparse.Namespace, list[Scenario]]:
    parser = argparse.ArgumentParser(prog="bench-fabric", description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--file", type=Path, help="a scenario of your own")
    which.add_argument("--only", default="", help="only scenarios with this in their name")
    parser.add_argument("--seeds", type=int, default=3, help="use the seeds from 1 to this")
    parser.add_argument("--set", action="append", default=[], metavar="PARAMETER=VALUE")
    parser.add_argument("--output", type=Path, default=BUILD / "bench-fabric", metavar="FOLDER")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("there must be at least one seed")
    if options.file:
        return options, [own(options.file)]
    scenarios = [each for each in SCENARIOS if options.only in each.file.stem]
    if not scenarios:
        names = ", ".join(each.file.stem for each in SCENARIOS)
        parser.error(f"no scenario has that in its name. They are {names}")
    return options, scenarios


def _record(seeds: list[Runs], verdicts: list[Verdict]) -> dict[str, object]:
    targets = [
        dataclasses.asdict(verdict)
        | {"values": [None if math.isnan(value) else value for value in verdict.values]}
        for verdict in verdicts
    ]
    reports = (report for runs in seeds for report in runs.values())
    figures = [{key: it for key, it in report.items() if key != "course"} for report in reports]
    return {"targets": targets, "runs": figures}


def _bench(options: argparse.Namespace, scenarios: list[Scenario]) -> int:
    build(["simulator"])
    options.output.mkdir(parents=True, exist_ok=True)
    records: dict[str, object] = {}
    outcomes: list[bool] = []
    for scenario in scenarios:
        name = scenario.file.stem
        print(f"== {name}: {scenario.title}", flush=True)
        seeds = simulate(scenario.file, options.seeds, options.set)
        verdicts = [target.evaluate(seeds) for target in scenario.targets]
        print(tables.runs(seeds), tables.flows(seeds), tables.verdicts(verdicts), sep="\n\n")
        print()
        plots.draw(scenario.panels(seeds[0]), options.output / f"{name}.svg")
        records[name] = _record(seeds, verdicts)
        outcomes += [verdict.met for verdict in verdicts if verdict.met is not None]

    results = {"simulated": True, "settings": options.set, "scenarios": records}
    (options.output / "results.json").write_text(json.dumps(results, indent=2, ensure_ascii=False))
    print(f"Targets met: {sum(outcomes)} of {len(outcomes)}.")
    print(f"All is simulated, in virtual time. Tables have medians of seeds 1 to {options.seeds}.")
    print(f"The JSON and the plots, which are of seed 1, are in {options.output}.")
    return 0 if all(outcomes) else MISSED


def main() -> int:
    try:
        return _bench(*_options())
    except (RigError, SimulatorError, OSError) as error:
        print(f"bench-fabric: {error}", file=sys.stderr)
        return FAILED


if __name__ == "__main__":
    sys.exit(main())
