#!/bin/bash
# SPDX-License-Identifier: MIT
#
# One connection lives through changes of the channels, the rings, the MTU and the offloads, and
# through changes that fail.
#
#	reconfigure.sh [CHANGES]

# shellcheck source=tools/testing/selftests/scenic/net/lib.sh
. "$(dirname "$0")/lib.sh"

CHANGES=${1:-100}

# change NUMBER: each differs from the last one of its kind.
change() {
	local round=$(($1 / 5)) switch=(off on)

	case $(($1 % 5)) in
	0) ethtool -L "$NETIF" combined $((2 + round % 3)) ;;
	1) ethtool -G "$NETIF" rx $((64 << round % 5)) ;;
	2) ethtool -G "$NETIF" tx $((64 << round % 7)) ;;
	3) ip link set "$NETIF" mtu $((round % 2 ? RIG_MTU : 9000)) ;;
	4) ethtool -K "$NETIF" tso "${switch[round % 2]}" rx-gro-hw "${switch[round % 2]}" ;;
	esac
}

make_changes() {
	local number

	for ((number = 0; number < CHANGES; number++)); do
		change "$number"
		traffic_flows
	done
}

many_changes() {
	local errors

	errors=$(checksum_errors)
	keep_queues
	defer ip link set "$NETIF" mtu "$RIG_MTU"
	defer ethtool -K "$NETIF" tso on rx-gro-hw on
	under_traffic make_changes
	expect_eq "$(checksum_errors)" "$errors" "checksum errors"
}

# fail_each COUNT COMMAND...: the card refuses each of the command's first COUNT commands in turn.
fail_each() {
	local step

	for ((step = 1; step <= $1; step++)); do
		model-control fail-command "$step"
		expect_refusal "Input/output error" "${@:2}"
		traffic_flows
	done
}

fail_changes() {
	local rx

	rx=$(setting -g RX)
	# Two CQs and a QP, and then the swap.
	fail_each 4 ethtool -G "$NETIF" rx 128
	# The RSS table, two channels, and the swap.
	fail_each 8 ethtool -L "$NETIF" combined 2
	fail_each 1 ip link set "$NETIF" mtu 9000
	expect_eq "$(setting -g RX) $(setting -l Combined) $(attribute mtu)" "$rx 1 $RIG_MTU" "settings"
	ethtool -G "$NETIF" rx 128
}

failed_changes() {
	keep_queues
	ethtool -L "$NETIF" combined 1
	# Adaptive moderation has commands of its own, which would take the failures.
	defer ethtool -C "$NETIF" adaptive-rx on
	ethtool -C "$NETIF" adaptive-rx off
	under_traffic fail_changes
}

rdma_mtu_is() {
	ibv_devinfo | grep -q "active_mtu:[[:space:]]*$1 "
}

change_mtu() {
	local mtu

	for mtu in 9000:4096 4000:2048 1500:1024; do
		ip link set "$NETIF" mtu "${mtu%:*}"
		wait_until rdma_mtu_is "${mtu#*:}"
		traffic_flows
	done
}

mtu_changes() {
	defer ip link set "$NETIF" mtu "$RIG_MTU"
	under_traffic change_mtu
}

add_case "data stays intact through $CHANGES changes" many_changes
add_case "a change that fails leaves the old queues running" failed_changes
add_case "reception goes on through a change of MTU, and RDMA's MTU follows" mtu_changes
run_cases
