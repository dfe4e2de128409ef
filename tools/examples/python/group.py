# SPDX-License-Identifier: MIT
"""Usage: group.py RANK HOST..., once for each of the hosts. A host may appear several times."""

import sys

import numpy as np
from scenic import Group

rank, hosts = int(sys.argv[1]), sys.argv[2:]
with Group(hosts, rank) as group:
    gradient = np.full(1_000_000, rank + 1.0)
    work = group.all_reduce(gradient, "avg")
    # The card works while this thread does something else.
    work.wait()
    print(f"rank {rank} of {group.size} has {gradient[0]:g}, after {group.counters()}")
