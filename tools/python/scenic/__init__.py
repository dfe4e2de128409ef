# SPDX-License-Identifier: MIT
"""Stream compute units (SCUs), completion counters and collectives on the SCENIC SmartNIC."""

from ._group import Counters, Group, Reduction, Store
from ._native import Work
from ._thread import DEFAULT_PORT, Counter, Operation, ScenicThread

__all__ = [
    "DEFAULT_PORT",
    "Counter",
    "Counters",
    "Group",
    "Operation",
    "Reduction",
    "ScenicThread",
    "Store",
    "Work",
]
