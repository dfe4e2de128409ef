#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: stacks.sh [all]
#
# RoCE on the interfaces above eth0. Soft-RoCE takes its frames from Linux's own interfaces, so it
# answers only if the tags are right.
# shellcheck source=../rdma/common.sh
. "$(dirname "$0")/../rdma/common.sh"

HERE=203.0.113.1
THERE=203.0.113.2
MARKER=198.18.0.1

# build SIDE LAYER...: stacks interfaces on eth0 until the case ends, and names the last in $top.
# A layer is a type and its options, as "ip link" takes them.
build() {
	local layer lower=eth0 depth=0

	for layer in "${@:2}"; do
		top=layer$((++depth))
		case $layer in
		bridge* | bond*) echo "link add $top type $layer
			link set $lower down
			link set $lower master $top
			link set $lower up" ;;
		vxlan*) echo "link add $top type $layer dev $lower" ;;
		*) echo "link add link $lower name $top type $layer" ;;
		esac >>"$SCRATCH/$1"
		echo "link set $top up" >>"$SCRATCH/$1"
		lower=$top
	done
	defer take_down "$1" "$depth"
	"$1" ip -batch - <"$SCRATCH/$1"
}

# take_down SIDE DEPTH
take_down() {
	seq -f 'link delete layer%g' "$2" -1 1 | "$1" ip -force -batch -
	"$1" rig-up
}

# give_address SIDE ADDRESS
give_address() {
	"$1" ip address add "$2/24" dev "$top"
	wait_until gid_index "$2" "$1" >/dev/null
}

# A client and a server both, since the core finds a server's GID by the VLAN of the request.
pings_both_ways() {
	rping_between peer "$THERE"
	rping_between here "$HERE"
}

# works LAYER...: the peer has only the VLANs among them.
works() {
	local layer vlans=()

	for layer; do
		[[ $layer != vlan* ]] || vlans+=("$layer")
	done
	build peer "${vlans[@]}"
	give_address peer "$THERE"
	build here "$@"
	give_address here "$HERE"
	pings_both_ways
}

# works_untagged LAYER: the peer has the address on eth0 itself.
works_untagged() {
	top=eth0 give_address peer "$THERE"
	defer peer ip address delete "$THERE"/24 dev eth0
	build here "$1"
	give_address here "$HERE"
	pings_both_ways
}

# The core takes addresses in order, so once a later one has its GID, this one has been dealt with.
expect_no_gid() {
	ip address add "$HERE"/24 dev "$top"
	defer ip address delete "$MARKER"/32 dev eth0
	ip address add "$MARKER"/32 dev eth0
	wait_until gid_index "$MARKER" >/dev/null
	! gid_index "$HERE" || fail "the address has a GID"
	expect_refusal "No such device" timeout "$WAIT_SECONDS" rping -s -a "$HERE"
	expect_match "$(dmesg | grep "$HERE gets no GID" | tail -n 1)" "$1" "the reason in the log"
}

# is_refused REASON LAYER...
is_refused() {
	build here "${@:2}"
	expect_no_gid "$1"
}

add_member() {
	ip link add spare type dummy
	defer ip link delete spare
	ip link set spare master "$top"
}

refuses_a_bond_that_balances() {
	build here "bond mode balance-xor"
	add_member
	expect_no_gid "several ports"
}

works_on_a_bond_with_a_backup() {
	build peer "vlan id 5"
	give_address peer "$THERE"
	build here "bond mode active-backup" "vlan id 5"
	top=layer1 add_member
	give_address here "$HERE"
	pings_both_ways
}

# The GID stays, and new paths follow what the bridge does at the time.
follows_the_vlans_of_a_bridge() {
	local pingpong

	build peer "vlan id 5"
	give_address peer "$THERE"
	build here "bridge vlan_filtering 1" "vlan id 5"
	give_address here "$HERE"
	bridge vlan add vid 5 dev layer1 self
	bridge vlan add vid 5 dev eth0 untagged
	pingpong=(timeout "$WAIT_SECONDS" ibv_rc_pingpong -n 1 -g "$(gid_index "$HERE")")
	"${pingpong[@]}" &>"$SCRATCH/refusal" &
	wait_until listens 18515
	"${pingpong[@]}" "$HERE" &>/dev/null && fail "it connected"
	expect_match "$(<"$SCRATCH/refusal")" "Failed to modify QP to RTR" "the server's output"
	bridge vlan add vid 5 dev eth0
	pings_both_ways
}

S_TAG="vlan proto 802.1ad id 5"

add_case "802.1ad" works "$S_TAG"
add_case "802.1Q within 802.1ad" works "$S_TAG" "vlan id 7"
add_case "a tunnel is refused" is_refused "stand in" "vxlan id 5 dstport 4789"
if [[ ${1:-} == all ]]; then
	add_case "a bridge" works_untagged bridge
	add_case "a bond" works_untagged "bond mode active-backup"
	add_case "an ipvlan" works_untagged "ipvlan mode l2"
	add_case "802.1Q within 802.1Q" works "vlan id 5" "vlan id 7"
	add_case "VLAN 0, for its priority" works "vlan id 0"
	add_case "a macvlan on 802.1ad" works "$S_TAG" "macvlan mode bridge"
	add_case "an ipvlan on a VLAN" works "vlan id 5" "ipvlan mode l2"
	add_case "a VLAN on a bridge on 802.1ad" works "$S_TAG" bridge "vlan id 7"
	add_case "a VLAN on a bond with a backup" works_on_a_bond_with_a_backup
	add_case "a bridge that filters VLANs" follows_the_vlans_of_a_bridge
	add_case "three tags are refused" is_refused "more than two" "$S_TAG" "vlan id 6" "vlan id 7"
	add_case "MACsec is refused" is_refused "stand in" macsec
	add_case "a VLAN that the core overlooks is refused" \
		is_refused mistakes "vlan id 5" bridge "macvlan mode bridge"
	add_case "a bond that balances is refused" refuses_a_bond_that_balances
fi
run_cases
