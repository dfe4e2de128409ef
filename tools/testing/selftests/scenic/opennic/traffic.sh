#!/bin/bash
# SPDX-License-Identifier: MIT
# The OpenNIC driver at work, on a bitstream of either size.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

MAX_MTU=$((RIG_MAX_FRAME - 18))

identifies_itself() {
	expect_eq "$(setting -i driver)" scenic_opennic
	expect_match "$(ethtool -i "$NETIF")" "firmware-version: QDMA 4, built [0-9]{2}-[0-9]{2} "
	expect_eq "$(ethtool -d "$NETIF" raw on | od -An -tx2 -j42 -N2)" " 1fd3" "QDMA's id in the dump"
	expect_eq "$(modinfo -F alias "${RIG_MODULE%/*}/scenic_opennic.ko")" "" "the module's aliases"
	expect_eq "$(attribute speed) $(attribute duplex)" "100000 full"
	ethtool -t "$NETIF" online >/dev/null
}

# The driver pads the short ones, and the long ones end on both sides of a buffer's end.
every_size() {
	local mtu=$((MAX_MTU < 9000 ? MAX_MTU : 9000)) size

	expect_eq "$(ip -d -j link show "$NETIF" | jq '.[0].max_mtu')" "$MAX_MTU" "the largest MTU"
	set_mtu "$mtu"
	for size in 0 17 18 19 22 23 1472 3477 3478 3479 6998 6999 8972; do
		((size + 28 > mtu)) || pings -M "do" -s "$size" -p 5ce1c0
	done
}

# used_queues DIRECTION OPTION...: prints how many queues carry data of 16 iperf3 streams.
used_queues() {
	local queue used=0 before=()

	for queue in 0 1 2 3; do
		before+=("$(counter "$1_queue_${queue}_bytes")")
	done
	iperf --parallel 16 "${@:2}"
	for queue in 0 1 2 3; do
		(($(counter "$1_queue_${queue}_bytes") - before[queue] < 10000)) || used=$((used + 1))
	done
	echo "$used"
}

several_queues() {
	use_queues 4
	# The stack would otherwise keep each CPU's flows on one queue.
	tee /sys/class/net/"$NETIF"/queues/tx-*/xps_cpus <<<0 >/dev/null
	expect_ge "$(used_queues tx)" 2 "the transmit queues in use"
	expect_ge "$(used_queues rx --reverse)" 2 "the receive queues in use"
}

add_case "the card identifies itself" identifies_itself
add_case "ping over IPv4" pings
add_case "ping over IPv6" ping -q -c 1 -w "$WAIT_SECONDS" "$REMOTE_V6"
add_case "frames of every size, up to the bitstream's limit" every_size
add_case "iperf3 in both directions, on several queues" several_queues
add_case "a stream comes back intact" intact
run_cases
