#!/bin/bash
# SPDX-License-Identifier: MIT
# What the standard tools show of a card of the core profile. verbs/profile.c covers the verbs.
# shellcheck source=../core/lib.sh
. "$(dirname "$0")/../core/lib.sh"
# shellcheck source=../net/lib.sh
. "$(dirname "$0")/../net/lib.sh"

has_a_push_window() {
	expect_eq "$(cd "$CARD_DIR" && echo resource?)" "resource0 resource1 resource2 resource4" BARs
}

has_plain_offloads() {
	local feature

	for feature in tx-checksumming rx-checksumming scatter-gather rx-vlan-offload tx-vlan-offload \
		rx-vlan-filter; do
		expect_eq "$(setting -k "$feature")" on "$feature"
	done
	for feature in $'\ttx-tcp-segmentation' $'\ttx-tcp6-segmentation' tx-gso-partial rx-gro-hw \
		ntuple-filters receive-hashing; do
		expect_eq "$(setting -k "$feature")" "off [fixed]" "$feature"
	done
}

has_one_channel() {
	expect_eq "$(setting -l Combined)" 1 channels
	expect_refusal 'exceeds maximum' ethtool -L "$NETIF" combined 2
	expect_refusal 'not supported' ethtool -x "$NETIF"
	expect_refusal 'not supported' ethtool -X "$NETIF" context new
	expect_refusal 'not supported' ethtool -N "$NETIF" flow-type udp4 action -1 loc 0
}

has_no_multipath() {
	expect_refusal 'no multipath' env SCENIC_MULTIPATH=spray ibv_devinfo
}

devlink_shows_only_pfc_and_dcqcn() {
	local names=(cnp_{dscp,interval_us,priority} congestion_control
		dcqcn_{additive_mbps,alpha_us,bytes,fast_steps,gain,hyper_mbps,timer_us}
		min_rate_mbps pfc_xoff_cells)

	expect_eq "$(devlink -j dev param show | jq -r '[.param[][].name] | sort | join(" ")')" \
		"${names[*]}" parameters
	expect_eq "$(devlink -j dev info "pci/$CARD" | jq -c '.info[].versions.running | keys')" \
		'["fw","fw.mgmt.api"]' components
	expect_eq "$(diagnosis .cache_hints)" unsupported "cache hints"
	expect_match "$(scenicctl doctor "$CARD" || true)" 'the card has none' "the doctor's report"
}

shows_only_its_own_counters() {
	local counters=(/sys/class/infiniband/*/ports/1/hw_counters/*)

	expect_eq "$(ethtool -S "$NETIF" | grep -c prio)" 88 "counters of priorities"
	pings
	expect_ge "$(counter rx_queue_0_packets)" 1 "received packets"
	# Fifteen have a second name, and one more file holds their lifespan.
	expect_eq "${#counters[@]}" $((24 + 15 + 1)) "RDMA counters"
	rdma_works
	expect_ge "$(rdma_counter rx_reads)" 3 READs
}

passes_its_self_test() {
	expect_match "$(ethtool -t "$NETIF" offline)" PASS
}

add_case "it has a push window" has_a_push_window
add_case "it has checksums and VLAN offloads, and no others" has_plain_offloads
add_case "it has one channel, and no RSS or flow rules" has_one_channel
add_case "it has no multipath" has_no_multipath
add_case "devlink and scenicctl show only PFC and DCQCN" devlink_shows_only_pfc_and_dcqcn
add_case "it shows no counters of parts that it lacks" shows_only_its_own_counters
add_case "it passes the self-test" passes_its_self_test
run_cases
