# SPDX-License-Identifier: MIT
"""What `make test` runs: the selftests in tests.list, on the host and in guests."""
