#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Probe with one allocation failing. Needs the debug kernel.

# shellcheck source=tools/testing/selftests/scenic/core/lib.sh
. "$(dirname "$0")/lib.sh"

# The driver's own allocations come first, and each is failed. The thousands after them are mostly
# the sysfs files of the netdev and the RDMA device, and are sampled.
FAILED_IN_TURN=120
SAMPLE_GROWTH_PERCENT=10

DEBUGFS=/sys/kernel/debug

# Binds with the nth allocation failing. Succeeds if probe got as far as that allocation.
bind_failing() {
	local left

	exec {bind}>$DRIVER_DIR/bind {nth}<>/proc/$BASHPID/fail-nth
	echo "$1" >&"$nth"
	echo $CARD >&"$bind" || true
	read -r left <&"$nth"
	echo 0 >&"$nth"
	exec {bind}>&- {nth}>&-
	((left == 0))
} 2>/dev/null

survives_failing_allocations() {
	local fault nth_allocation=1 refusals=0

	for fault in failslab fail_page_alloc; do
		echo 0 >$DEBUGFS/$fault/verbose
		echo N >$DEBUGFS/$fault/ignore-gfp-wait
	done
	echo 0 >$DEBUGFS/fail_page_alloc/min-order
	defer restore_rig
	unbind
	while bind_failing $nth_allocation; do
		if is_bound; then
			unbind
		else
			refusals=$((refusals + 1))
		fi
		expect_eq "$(<$CARD_DIR/enable)" 0 "enable count after allocation $nth_allocation"
		((nth_allocation < FAILED_IN_TURN)) ||
			nth_allocation=$((nth_allocation * (100 + SAMPLE_GROWTH_PERCENT) / 100))
		nth_allocation=$((nth_allocation + 1))
	done
	echo "probe makes fewer than $nth_allocation allocations; $refusals failures made it give up"
	expect_ge $refusals $((FAILED_IN_TURN / 2)) "failed probes"
	restore_rig
	expect_service
}

leaks_nothing() {
	defer restore_rig
	rmmod scenic
	# An object is reported only if two scans find it unreferenced and unchanged.
	echo scan >$DEBUGFS/kmemleak
	echo scan >$DEBUGFS/kmemleak
	expect_eq "$(<$DEBUGFS/kmemleak)" "" "kmemleak's report"
	expect_eq "$(grep -c "$CARD" $DEBUGFS/dma-api/dump)" 0 "DMA mappings"
}

add_case "probe survives each failing allocation" survives_failing_allocations
add_case "no memory or DMA mapping is left" leaks_nothing
run_cases
