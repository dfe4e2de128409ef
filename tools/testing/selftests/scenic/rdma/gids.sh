#!/bin/bash
# SPDX-License-Identifier: MIT
# The GID table follows the addresses of eth0 and of what is stacked on it.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

STACKED_HERE=203.0.113.1
STACKED_PEER=203.0.113.2
FILLERS=(198.18.0.1 198.18.0.2)

lacks_gid() {
	! gid_index "$1" >/dev/null
}

follows_addresses() {
	local ip

	for ip in 198.18.0.1 2001:db8:1::1; do
		ip address add "$ip" dev eth0
		wait_until gid_index "$ip" >/dev/null
		ip address delete "$ip" dev eth0 2>/dev/null
		wait_until lacks_gid "$ip"
	done
}

# works_above_holes TYPE...: MAC and VLAN must come from the entry, wherever it stands.
works_above_holes() {
	local filler hole

	for filler in "${FILLERS[@]}"; do
		ip address add "$filler/32" dev eth0
		hole=$(wait_until gid_index "$filler")
	done
	add_interface here stacked "$STACKED_HERE" "$@"
	add_interface peer stacked "$STACKED_PEER" "$@"
	for filler in "${FILLERS[@]}"; do
		ip address delete "$filler/32" dev eth0
		wait_until lacks_gid "$filler"
	done
	expect_ge "$(gid_index "$STACKED_HERE")" $((hole + 1)) "the GID's index"
	rping_between peer "$STACKED_PEER"
	rping_between here "$STACKED_HERE"
}

in_container() {
	ip netns exec container "$@"
}

# In the default, shared mode, a namespace uses the device through a macvlan of its own.
works_in_a_namespace() {
	ip netns add container
	defer ip netns delete container
	ip link add link eth0 name stacked netns container type macvlan mode bridge
	ip -n container -batch - <<-EOF
		address add 192.0.2.3/24 dev stacked
		link set stacked up
	EOF
	wait_until has_gid_in_container
	note_counters
	peer timeout "$WAIT_SECONDS" rping -s -V -C 1 -a "$REMOTE_V4" &
	wait_until listens 7174 peer
	in_container timeout "$WAIT_SECONDS" rping -c -V -C 1 -a "$REMOTE_V4"
	wait $!
	expect_counted rx_writes 1
}

has_gid_in_container() {
	gid_index 192.0.2.3 in_container >/dev/null
}

set_mac() {
	ip link set eth0 address "$1"
	peer ip neighbour flush dev eth0
}

follows_the_mac() {
	defer set_mac "$(</sys/class/net/eth0/address)"
	set_mac 02:00:00:12:34:56
	wait_until gid_index fe80::ff:fe12:3456 >/dev/null
	rping_between peer "$REMOTE_V4"
}

add_case "GIDs come and go with addresses" follows_addresses
add_case "a VLAN's GID above holes" works_above_holes vlan id 200
add_case "a macvlan's GID above holes" works_above_holes macvlan mode bridge
add_case "a macvlan in another network namespace" works_in_a_namespace
add_case "a new MAC address" follows_the_mac
run_cases
