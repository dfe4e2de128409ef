#!/bin/bash
# SPDX-License-Identifier: MIT
# What a shell with its own RoCE stack leaves to Soft-RoCE.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=../rdma/common.sh
. "$(dirname "$0")/../rdma/common.sh"

WARNING="Soft-RoCE needs IPv6, a VLAN or EN_RDMA=0"

# load RDMA
load() {
	defer restore_rig
	unbind
	model-control reload "$RIG_LAYOUT" "rdma=$1"
	mark_log
	bring_up
}

# works RDMA NETWORK
works() {
	load "$1"
	use_network "$2"
	rping_between peer "${address[peer]}"
}

no_stack() {
	works off ipv4
	[[ $(log_since_mark) != *$WARNING* ]] || fail "the driver warns without cause"
}

diverted() {
	load on
	expect_match "$(log_since_mark)" "$WARNING"
	peer rping -c -a "$LOCAL_V4" &>/dev/null &
	wait_until counter_reaches shell_rx_roce 1
	pings
	expect_eq "$(rdma_counter rcvd_pkts)" 0 "the packets that Soft-RoCE has received"
}

add_case "EN_RDMA=0 leaves it IPv4" no_stack
add_case "EN_RDMA=1 takes IPv4, and the driver says so" diverted
add_case "it leaves IPv6" works on ipv6
add_case "it leaves a VLAN" works on vlan
add_case "the fork's filter leaves IPv4, by mistake" works swapped ipv4
run_cases
