#!/bin/bash
# SPDX-License-Identifier: MIT
#
# The guest has an NVMe controller with a memory buffer, and a processor whose host bridge Linux
# trusts with peer-to-peer DMA.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

HOST_ADDRESS=$((16 << 20))

is_marked() { [[ $(model-control peer "$HOST_ADDRESS") == on ]]; }

marks_all_addresses() {
	! is_marked || fail "host memory is marked with no peer in sight"
	modprobe nvme
	wait_until is_marked
	reset_function
	is_marked
	expect_service
}

add_case "a peer behind the host bridge has all the kernel's writes flushed" marks_all_addresses
run_cases
