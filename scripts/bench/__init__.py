# SPDX-License-Identifier: MIT
"""What `make bench` runs: the same jobs on our card and on the baselines, in turn."""
