#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: lifecycle.sh CYCLES
#
# The Coyote driver comes and goes, on a shell that keeps its state.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

unbind_under_traffic() {
	defer bring_up
	start_flood
	unbind
	expect_no_dma
	bring_up
	traffic_flows
}

# Each cycle leaves the card's ring index and counts somewhere else.
load_cycles() {
	local cycle

	defer bring_up
	for ((cycle = 0; cycle < $1; cycle++)); do
		rmmod scenic_coyote
		expect_no_dma
		bring_up
		model-control inject 100 60
		pings
		expect_eq "$(statistic rx_errors)" 0 "the bad frames in cycle $cycle"
	done
}

bus_reset() {
	echo 1 >"$CARD_DIR/reset"
	wait_until attribute_is carrier 1
	pings
}

lost_interrupt() {
	local before

	defer model-control drop-interrupts 0
	before=$(statistic rx_packets)
	model-control drop-interrupts 1000
	model-control inject 5 60
	wait_until statistic_reaches rx_packets $((before + 5))
}

evicted_pages() {
	local faults

	excuse_violations
	# A new start maps the pages that no frame has touched.
	defer ip link set "$NETIF" up
	defer ip link set "$NETIF" down
	faults=$(model page-faults)
	start_echo
	model-control evict 1000
	expect_intact "$REMOTE_V4" 100003
	expect_ge "$(model page-faults)" $((faults + 2)) "the page faults"
}

isolated_vfpgas() {
	defer bring_up
	unbind
	model-control isolate 3
	bring_up
	expect_eq "$(model isolated)" 0 "the isolated vFPGAs"
	pings
}

add_case "unbind under traffic" unbind_under_traffic
add_case "$1 load cycles" load_cycles "$1"
add_case "a bus reset" bus_reset
add_case "lost interrupts" lost_interrupt
add_case "pages that the TLB has evicted" evicted_pages
add_case "vFPGAs that were left isolated" isolated_vfpgas
add_case "no DMA has faulted" no_dma_faults
run_cases
