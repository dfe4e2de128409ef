#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Data stays intact with each offload on and off. The peer is another maker's card, so it judges the
# frames that ours builds and builds those that ours takes apart.

# shellcheck source=tools/testing/selftests/scenic/net/lib.sh
. "$(dirname "$0")/lib.sh"

BYTES=1000003
INNER_LOCAL=198.51.100.1
INNER_REMOTE=198.51.100.2

# switch_off FEATURE...: until the case ends. Where ethtool has two names, give OPTION=LABEL.
switch_off() {
	local feature

	for feature; do
		defer ethtool -K "$NETIF" "${feature%=*}" on
		ethtool -K "$NETIF" "${feature%=*}" off >/dev/null
		expect_match "$(setting -k "${feature#*=}")" ^off "$feature"
	done
}

# transfers ADDRESS...: the data comes back, and not thanks to TCP sending it again.
transfers() {
	local address errors

	errors=$(checksum_errors)
	start_echo
	for address; do
		expect_intact "$address" "$BYTES"
	done
	expect_eq "$(checksum_errors)" "$errors" "checksum errors"
}

all_on() {
	local segmented coalesced

	segmented=$(counter tx_segmented) coalesced=$(counter rx_coalesced)
	transfers "$REMOTE_V4" "[$REMOTE_V6]"
	expect_ge "$(counter tx_segmented)" $((segmented + 1)) "packets that the card segmented"
	expect_ge "$(counter rx_coalesced)" $((coalesced + 1)) "packets that the card coalesced"
}

# without FEATURE [COUNTER]: the counter, of that feature's work, stands still.
without() {
	local before

	switch_off "$1"
	before=$(counter "${2:-tx_no_link}")
	transfers "$REMOTE_V4" "[$REMOTE_V6]"
	expect_eq "$(counter "${2:-tx_no_link}")" "$before" "${2:-tx_no_link}"
}

# on_vlan [FEATURE...]: with these off.
on_vlan() {
	local add="ip link add vlan7 link $NETIF up type vlan id 7"

	switch_off "$@"
	defer ip link del vlan7
	defer peer ip link del vlan7
	$add && ip address add "$INNER_LOCAL"/24 dev vlan7
	peer "$add && ip address add $INNER_REMOTE/24 dev vlan7"
	transfers "$INNER_REMOTE"
}

# in_tunnel TYPE [OPTION...]
in_tunnel() {
	local add="ip link add tunnel up type $* dev $NETIF" segmented

	defer ip link del tunnel
	defer peer ip link del tunnel
	$add local "$LOCAL_V4" remote "$REMOTE_V4" && ip address add "$INNER_LOCAL/24" dev tunnel
	peer "$add local $REMOTE_V4 remote $LOCAL_V4 && ip address add $INNER_REMOTE/24 dev tunnel"
	# QEMU's igb sums the outer packet, whatever offsets it is given.
	defer peer ethtool -K "$NETIF" tx on
	peer ethtool -K "$NETIF" tx off >/dev/null
	# The outer headers of all segments have one IPv4 id.
	defer ethtool -K "$NETIF" tx-tcp-mangleid-segmentation off
	ethtool -K "$NETIF" tx-tcp-mangleid-segmentation on
	segmented=$(counter tx_segmented)
	transfers "$INNER_REMOTE"
	expect_ge "$(counter tx_segmented)" $((segmented + 1)) "packets that the card segmented"
}

jumbo() {
	set_mtu 9000
	wait_until pings -M "do" -s 8972
	transfers "$REMOTE_V4" "[$REMOTE_V6]"
}

add_case "every offload on" all_on
add_case "without transmit checksums" without tx=tx-checksumming tx_segmented
add_case "without receive checksums" without rx=rx-checksumming rx_coalesced
add_case "without scatter-gather" without sg=scatter-gather tx_segmented
add_case "without segmentation" without tso=tcp-segmentation-offload tx_segmented
add_case "without coalescing" without rx-gro-hw rx_coalesced
add_case "without hashes" without rxhash=receive-hashing
add_case "on a VLAN" on_vlan
add_case "on a VLAN, without insertion" on_vlan txvlan=tx-vlan-offload
add_case "on a VLAN, without stripping" on_vlan rxvlan=rx-vlan-offload
add_case "on a VLAN, without the filter" on_vlan rx-vlan-filter
add_case "in a VXLAN tunnel with checksums" in_tunnel vxlan id 7 dstport 4789 udpcsum
add_case "with jumbo frames" jumbo
run_cases
