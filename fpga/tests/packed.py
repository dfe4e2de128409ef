# SPDX-License-Identifier: MIT
"""Converts between dictionaries and the RTL's packed structs, as their packages define them."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGES = (CHECKOUT / "build/fpga/abi_pkg.sv", CHECKOUT / "fpga/core/nic_pkg.sv")
SOURCE = re.sub(r"//.*", "", "\n".join(path.read_text() for path in PACKAGES))


def constant(expression: str) -> int:
    """Evaluates integer arithmetic on the packages' constants."""
    expression = re.sub(r"\d*'h", "0x", expression).replace("$clog2", "clog2")
    names = {
        name: constant(re.search(rf"localparam [^;=]*\b{name} = ([^;]+);", SOURCE)[1])
        for name in re.findall(r"\b[A-Z]\w*", expression)
    }
    return eval(expression, {"clog2": lambda n: (n - 1).bit_length(), **names})


class Packed:
    """A packed type. Fields that a dictionary lacks are zero, and bytes start in bits 7:0."""

    def __init__(self, declaration: str):
        declaration = declaration.strip()
        self.fields: dict[str, tuple[int, Packed]] = {}
        if declaration.startswith("logic"):
            self.width = 1
            for high in re.findall(r"\[([^:]+):0\]", declaration):
                self.width *= constant(high) + 1
        elif alias := re.search(rf"typedef (logic[^;]*) {declaration};", SOURCE):
            self.width = Packed(alias[1]).width
        else:
            body = re.search(rf"typedef struct packed {{([^}}]*)}} {declaration};", SOURCE)[1]
            self.width = 0
            for kind, name in reversed(re.findall(r"([^;]+)\s(\w+);", body)):
                field = Packed(kind)
                self.fields[name] = self.width, field
                self.width += field.width

    def pack(self, value: dict | bytes | int) -> int:
        if isinstance(value, dict):
            places = ((self.fields[name], part) for name, part in value.items())
            return sum(field.pack(part) << shift for (shift, field), part in places)
        number = int.from_bytes(value, "little") if isinstance(value, bytes) else int(value)
        assert number >> self.width == 0
        return number

    def unpack(self, number: int) -> dict | int:
        if not self.fields:
            return number & ((1 << self.width) - 1)
        return {name: field.unpack(number >> shift) for name, (shift, field) in self.fields.items()}
