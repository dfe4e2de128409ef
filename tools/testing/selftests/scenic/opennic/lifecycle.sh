#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: lifecycle.sh CYCLES CHANGES
#
# The OpenNIC driver comes and goes, and changes its queues under traffic.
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

load_cycles() {
	local cycle

	defer bring_up
	for ((cycle = 0; cycle < $1; cycle++)); do
		rmmod scenic_opennic
		expect_no_dma
		bring_up
		pings
		expect_eq "$(statistic rx_errors)" 0 "the bad frames in cycle $cycle"
	done
}

# change NUMBER: each differs from the last one of its kind.
change() {
	local round=$(($1 / 5))

	case $(($1 % 5)) in
	0) ethtool -L "$NETIF" combined $((2 + round % 3)) ;;
	1) ethtool -G "$NETIF" rx $((128 << round % 3)) ;;
	2) ethtool -G "$NETIF" tx $((128 << round % 6)) ;;
	3) ip link set "$NETIF" mtu $((round % 2 ? RIG_MTU : 1400)) ;;
	4) ethtool -X "$NETIF" start $((round % 2)) equal 1 ;;
	esac
}

make_changes() {
	local number

	for ((number = 0; number < $1; number++)); do
		change "$number"
		traffic_flows
	done
}

many_changes() {
	local errors

	errors="$(checksum_errors) $(statistic rx_errors) $(counter recoveries) $(attribute carrier_changes)"
	keep_queues
	defer ethtool -X "$NETIF" default
	defer ip link set "$NETIF" mtu "$RIG_MTU"
	under_traffic make_changes "$1"
	expect_eq "$(checksum_errors) $(statistic rx_errors) $(counter recoveries) $(attribute carrier_changes)" \
		"$errors" "the checksum errors, receive errors, recoveries and changes of the carrier"
}

bus_reset() {
	echo 1 >"$CARD_DIR/reset"
	wait_until has_carrier
	pings
}

add_case "data stays intact through $2 changes" many_changes "$2"
add_case "unbind under traffic" unbind_under_traffic
add_case "$1 load cycles" load_cycles "$1"
add_case "a bus reset" bus_reset
add_case "no DMA has faulted" no_dma_faults
run_cases
