# SPDX-License-Identifier: MIT
"""Checks what `make bitstream` tells Vivado for each board, and prints KTAP."""

import itertools
import re
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from board_project import BOARDS, CHECKOUT, IMAGES, Project, make_bitstream

# These repeat AMD's board files on purpose, so that a slip in fpga/boards/ cannot harm a card.
# The standard of all single-ended pins in use, which must suit the voltage of their banks.
IO_STANDARDS = {"u55c": "LVCMOS18", "u250": "LVCMOS12"}
# The pin and the level of every output but the transceivers'.
FIXED_OUTPUTS = {
    "u55c": {"hbm_cattrip_o": ("BE45", 0)},
    "u250": {"qsfp_reset_n_o": ("BE17", 1), "qsfp_low_power_o": ("BD18", 0)},
}
# The lines to the board's controller and its clock generators, and its I2C buses.
FORBIDDEN_PINS = {
    "u55c": "BG43 BH42 BJ42 BE46 BH46 BF45 BF46 BM8 BM14 BN14",
    "u250": "BB19 BA19 AR20 AM20 AM21 AN21 AT22 AT20 AU22 BF19 BF20 BF17",
}
FACTORY_IMAGE_END = 0x0100_2000
MAC_PERIOD_NS = 3.103

project_of = cache(Project)


def read(path: str) -> str:
    return (CHECKOUT / path).read_text()


def find(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.DOTALL)
    assert match, f"nothing matches {pattern}"
    return match[1]


def number(pattern: str, text: str) -> int:
    """Evaluates a literal of Rust's, or a shift of one."""
    value, _, shift = find(pattern, text).partition(" << ")
    return int(value, 0) << int(shift or 0)


def module_text(project: Project, module: str) -> str:
    (sources, _) = (words[-1].split() for words in project.calls("add_files"))
    vendor = map(str, CHECKOUT.glob("fpga/boards/vendor/*.sv"))
    (path,) = [path for path in (*sources, *vendor) if Path(path).stem == module]
    return re.sub(r"//.*", "", Path(path).read_text())


def top_text(project: Project) -> str:
    return module_text(project, project.properties("fileset")["top"])


def ports(text: str) -> dict[str, str]:
    """Gives the direction of each bit of a module's ports."""
    found = re.findall(r"\b(input|output|inout) +logic +(?:\[(\d+):0\])? *(\w+)", text)
    assert len(found) == len(re.findall(r"\b(?:input|output|inout)\b", text))
    return {
        f"{name}[{bit}]" if high else name: direction
        for direction, high, name in found
        for bit in range(int(high or 0) + 1)
    }


def pins(project: Project) -> list[tuple[str, str]]:
    """Gives each port with its pin."""
    settings = project.calls("set_property")
    return [(of.removeprefix("ports:"), pin) for name, pin, of in settings if name == "PACKAGE_PIN"]


def the_build_writes_both_images(project: Project) -> None:
    assert project.images == list(IMAGES)
    (part,) = project.calls("create_project")
    assert part[part.index("-part") + 1].startswith(f"xc{project.board}-")
    assert f"module scenic_{project.board} " in top_text(project)


def vivado_gets_every_module_and_no_stand_in(project: Project) -> None:
    sources = [Path(path) for path in project.calls("add_files")[0][-1].split()]
    assert not [path for path in sources if path.parent.name in {"vendor", "tests"}]
    blocks = {words[-1] for words in project.calls("create_ip")}
    known = blocks | {path.stem for path in sources}
    packages: set[str] = set()
    for path in sources:
        text = re.sub(r"//.*", "", path.read_text())
        imported = set(re.findall(r"(\w+_pkg)::", text))
        assert imported <= packages, f"{path.name} comes before {imported - packages}"
        packages.add(path.stem)
        # Vivado's own primitives have names in capitals.
        used = set(re.findall(r"^ +([a-z]\w+) (?:#\(|u_)", text, re.MULTILINE))
        assert used <= known, f"{path.name} needs {used - known}"


def the_function_is_that_of_the_specification(project: Project) -> None:
    registers = read("include/src/registers.rs")
    core = find(r"pub const CORE: Capabilities = (.*?)\n};", registers)
    pcie = project.properties("ips:pcie_ip")

    def constant(name: str) -> int:
        return number(rf"pub const {name}: \w+ = ([^;]+);", registers)

    expected = {
        "vendor_id": constant("VENDOR_ID"),
        "PF0_DEVICE_ID": constant("DEVICE_ID"),
        "PF0_SUBSYSTEM_VENDOR_ID": constant("VENDOR_ID"),
        "PF0_SUBSYSTEM_ID": constant("DEVICE_ID"),
        "PF0_CLASS_CODE": constant("CLASS_CODE"),
        "PF0_REVISION_ID": constant("REVISION_ID"),
        "PF0_MSIX_CAP_TABLE_SIZE": number(r"eqs: (\w+)", core) - 1,
        "PF0_MSIX_CAP_TABLE_OFFSET": constant("MSIX_TABLE"),
        "PF0_MSIX_CAP_PBA_OFFSET": constant("MSIX_PENDING"),
    }
    assert {name: int(pcie[name], 16) for name in expected} == expected
    for name in "TABLE", "PBA":
        assert pcie[f"PF0_MSIX_CAP_{name}_BIR"] == f"BAR_{constant('MSIX_BAR')}"
    assert project.bars() == {
        constant("DOORBELL_BAR"): number(r"doorbell_pages: (\w+)", core) * 4096,
        constant("PUSH_BAR"): number(r"doorbell_pages: (\w+)", core) * 8192,
        constant("REGISTER_BAR"): constant("REGISTER_BAR_SIZE"),
        constant("MSIX_BAR"): constant("MSIX_BAR_SIZE"),
    }
    for bar, option in itertools.product(project.bars(), ("64bit", "prefetchable")):
        assert pcie[f"pf0_bar{bar}_{option}"] == "false"
    for name in "pf0_msix_enabled", "pf0_aer_enabled", "PF0_DEV_CAP_FUNCTION_LEVEL_RESET_CAPABLE":
        assert pcie[name] == "true"


def no_stream_straddles(project: Project) -> None:
    pcie = project.properties("ips:pcie_ip")
    for stream in "CQ", "CC", "RQ", "RC", "RC_4TLP":
        assert pcie[f"AXISTEN_IF_EXT_512_{stream}_STRADDLE"] == "false"


def each_port_has_one_pin_of_its_own(project: Project) -> None:
    placed = pins(project)
    assert Counter(port for port, _ in placed) == Counter(list(ports(top_text(project))))
    shared = [pin for pin, count in Counter(pin for _, pin in placed).items() if count > 1]
    assert not shared, f"{shared} have more than one port"


def each_pin_has_the_standard_of_its_bank(project: Project) -> None:
    for port in ports(top_text(project)):
        if re.match(r"(pcie|qsfp)_(rx|tx|clk)_", port):
            expected = None
        else:
            expected = "LVDS" if port.startswith("board_clk_") else IO_STANDARDS[project.board]
        assert project.properties(f"ports:{port}").get("IOSTANDARD") == expected, port


def no_pin_can_harm_the_card(project: Project) -> None:
    text, pin_of = top_text(project), dict(pins(project))
    driven = {
        port: (pin_of[port], int(find(rf"assign {port} *= 1'b([01]);", text)))
        for port, direction in ports(text).items()
        if direction != "input" and "_tx_" not in port
    }
    assert driven == FIXED_OUTPUTS[project.board]
    assert not set(pin_of.values()) & set(FORBIDDEN_PINS[project.board].split())
    design = project.properties("design")
    assert design["BITSTREAM.CONFIG.UNUSEDPIN"] == "PULLUP"
    assert design["BITSTREAM.CONFIG.OVERTEMPSHUTDOWN"] == "ENABLE"
    assert (design["CFGBVS"], design["CONFIG_VOLTAGE"]) == ("GND", "1.8")


def the_flash_image_spares_the_factory_image(project: Project) -> None:
    (words,) = project.calls("write_cfgmem")
    assert "-loaddata" not in words
    direction, address, _ = words[words.index("-loadbit") + 1].split()
    assert (direction, int(address, 16)) == ("up", FACTORY_IMAGE_END)
    assert project.properties("design")["BITSTREAM.CONFIG.CONFIGFALLBACK"] == "ENABLE"


def the_clocks_agree(project: Project) -> None:
    cmac = project.properties("ips:cmac_ip")
    card = module_text(project, "alveo_card")
    board_mhz = int(find(r"BoardClockMhz\((\d+)\)", top_text(project)))
    assert board_mhz % int(cmac["GT_DRP_CLK"]) == 0
    assert find(r"BoardClockMhz / (\d+)", card) == cmac["GT_DRP_CLK"]
    core_mhz = find(r"CyclesPerUs = (\d+)", module_text(project, "microsecond_counter"))
    assert core_mhz == project.properties("ips:pcie_ip")["axisten_freq"]
    for clock, mhz in ("board", board_mhz), ("pcie", 100), ("qsfp", float(cmac["GT_REF_CLK_FREQ"])):
        assert project.period_ns(f"{clock}_clk_p_i") == round(1000 / mhz, 3), clock


def every_crossing_is_bounded(project: Project) -> None:
    bounds = {
        (source, target): float(bound)
        for option, _, source, _, target, bound in project.calls("set_max_delay")
        if option == "-datapath_only"
    }
    clocks = {source.rpartition("/")[2]: source for source, _ in bounds}
    assert set(clocks) == {"user_clk", "gt_txusrclk2", "O"}
    assert set(bounds) == set(itertools.permutations(clocks.values(), 2))
    for pair in itertools.permutations((clocks["user_clk"], clocks["gt_txusrclk2"])):
        assert bounds[pair] < MAC_PERIOD_NS


def the_constraints_name_what_exists(project: Project) -> None:
    words = {word for command in project.commands for word in command}
    for word in words:
        if word.startswith("ports:"):
            assert set(word.removeprefix("ports:").split()) <= set(ports(top_text(project))), word
    paths = {word.rpartition(":")[2] for word in words if "pins:" in word}
    assert paths
    for path in paths:
        *instances, pin = path.split("/")
        text = top_text(project)
        for instance in instances:
            text = module_text(project, find(rf"\n  (\w+) [^\n]*\b{instance} \(", text))
        assert pin in ports(text), path


def a_failed_build_leaves_no_image(fault: str, message: str) -> None:
    project = Project(BOARDS[0], fault)
    assert message in project.output, project.output
    assert not project.images


def is_refused(board: str, message: str) -> None:
    # The build root has no Vivado.
    run = make_bitstream(f"BOARD={board}")
    assert run.returncode != 0
    assert message in run.stdout, run.stdout


def cases() -> dict[str, Callable[[], None]]:
    def on(board: str, check: Callable[[Project], None]) -> None:
        check(project_of(board))

    checks = [
        the_build_writes_both_images,
        vivado_gets_every_module_and_no_stand_in,
        the_function_is_that_of_the_specification,
        no_stream_straddles,
        each_port_has_one_pin_of_its_own,
        each_pin_has_the_standard_of_its_bank,
        no_pin_can_harm_the_card,
        the_flash_image_spares_the_factory_image,
        the_clocks_agree,
        every_crossing_is_bounded,
        the_constraints_name_what_exists,
    ]
    found: dict[str, Callable[[], None]] = {
        f"{board}: {check.__name__.replace('_', ' ')}": partial(on, board, check)
        for board, check in itertools.product(BOARDS, checks)
    }
    for fault, message in {
        "synth_1": "the run synth_1 has failed",
        "impl_1": "the run impl_1 has failed",
        "timing": "does not meet its timing",
        "CONFIG.AXISTEN_IF_EXT_512_RC_STRADDLE": "and the design needs 'false'",
    }.items():
        found[f"a fault in {fault} leaves no image"] = partial(
            a_failed_build_leaves_no_image, fault, message
        )
    found["no board"] = partial(is_refused, "", "Name the board, with one of: BOARD=u250 BOARD=")
    found["an unknown board"] = partial(is_refused, "u50", "There is no board 'u50'. Give one of")
    found["a folder that is no board"] = partial(is_refused, "common", "There is no board")
    found["no Vivado"] = partial(is_refused, "u55c", "Install AMD's Vivado")
    return found


def main() -> int:
    all_cases, failures = cases(), 0
    print(f"KTAP version 1\n1..{len(all_cases)}")
    for index, (name, case) in enumerate(all_cases.items(), 1):
        try:
            case()
            print("ok", index, name)
        except Exception:
            failures += 1
            for line in traceback.format_exc().splitlines():
                print("#", line)
            print("not ok", index, name)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
