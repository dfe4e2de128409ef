#!/bin/bash
# SPDX-License-Identifier: MIT
# The two ports of an OpenNIC card, which share QDMA.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

SECOND=0000:01:00.1

second_pings() { ping -q -c 1 -w "$WAIT_SECONDS" 203.0.113.2 >/dev/null; }
unbind_second() { echo "$SECOND" >/sys/bus/pci/drivers/scenic_opennic/unbind; }

both_work() {
	pings
	second_pings
}

use_second_port() {
	ethtool -L eth1 combined 3
	expect_match "$(ethtool -t eth1 offline)" "result is PASS"
	unbind_second
	bind_as scenic_opennic "$SECOND"
}

first_is_undisturbed() {
	local before

	defer bring_up
	before="$(counter recoveries) $(attribute carrier_changes)"
	under_traffic use_second_port
	expect_eq "$(counter recoveries) $(attribute carrier_changes)" "$before" "restarts of the port"
}

second_alone() {
	defer bring_up
	unbind
	second_pings
	mark_log
	model-control error length
	wait_until log_has "eth1: restarting the port"
	second_pings
}

one_reset_serves_both() {
	local resets

	# Until the other port sees the reset, it rings doorbells that its function no longer has.
	excuse_violations
	resets=$(model qdma-resets)
	mark_log
	model-control error length
	wait_until log_has "restarting the port: the card has been reset"
	both_work
	expect_eq "$(model qdma-resets)" $((resets + 1)) "the resets of the card"
}

other_driver() {
	defer bring_up
	defer model-control forge off
	unbind_second
	model-control forge 0 0x204 4096
	mark_log
	expect_refusal "busy" bind_as scenic_opennic "$SECOND"
	expect_match "$(log_since_mark)" "another driver is using"
	pings
}

add_case "each port carries its own traffic" both_work
add_case "one port is tested and bound again while the other works" first_is_undisturbed
add_case "the second port works and recovers without the first" second_alone
add_case "both come back from one reset of the card" one_reset_serves_both
add_case "a card whose tables are another driver's is left alone" other_driver
add_case "no DMA has faulted" no_dma_faults
run_cases
