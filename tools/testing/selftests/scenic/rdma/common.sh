# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of kernel consumers and of rdma_cm share.
#
# A SIDE is "here" or "peer", and runs the command that follows it at that end of the wire.
# A NETWORK is "ipv4", "ipv6" or "vlan".

# shellcheck source=../lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

RDMA_TESTS=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
VLAN_ID=100
VLAN_HERE=198.51.100.1
VLAN_PEER=198.51.100.2
export RDMA_TESTS

here() {
	"$@"
}

# other SIDE
other() {
	[[ $1 == here ]] && echo peer || echo here
}

# add_interface SIDE NAME ADDRESS TYPE...: stacks an interface on eth0 until the case ends.
add_interface() {
	"$1" ip -batch - <<-EOF
		link add link eth0 name $2 up type ${*:4}
		address add $3/24 dev $2
	EOF
	defer "$1" ip link delete "$2"
	wait_until gid_index "$3" "$1" >/dev/null
}

# use_network NETWORK: sets address[SIDE] for both sides, and makes a VLAN if need be.
# shellcheck disable=SC2034 # the tests read it
use_network() {
	declare -gA address

	case $1 in
	ipv4) address=([here]=$LOCAL_V4 [peer]=$REMOTE_V4) ;;
	ipv6) address=([here]=$LOCAL_V6 [peer]=$REMOTE_V6) ;;
	vlan)
		address=([here]=$VLAN_HERE [peer]=$VLAN_PEER)
		add_interface here vlan $VLAN_HERE vlan id $VLAN_ID
		add_interface peer vlan $VLAN_PEER vlan id $VLAN_ID
		;;
	esac
}

# Notes the counters of the card here, for expect_counted.
note_counters() {
	read_counters >"$SCRATCH/counters"
}

read_counters() (
	cd /sys/class/infiniband/*/ports/1/hw_counters && echo 0 >lifespan && grep . ./*
)

# counted NAME: how far a counter has moved since note_counters.
counted() {
	local name=$1 before
	local -A in_soft_roce=([rx_bytes]=rcvd_bytes [tx_bytes]=sent_bytes)

	[[ $RIG_NIC == scenic ]] || name=${in_soft_roce[$1]:-$1}
	before=$(sed -n "s|^./$name:||p" "$SCRATCH/counters")
	echo $(($(rdma_counter "$name") - before))
}

# expect_counted NAME LEAST
expect_counted() {
	expect_ge "$(counted "$1")" "$2" "the card's $1"
}

# The card here saw no damaged packet and refused no access. Soft-RoCE counts neither.
expect_clean_wire() {
	[[ $RIG_NIC == scenic ]] || return 0
	expect_eq "$(counted rx_bad_icrc)" 0 "packets with a bad ICRC"
	expect_eq "$(counted rx_access_errors)" 0 "refused accesses"
}

# rping_between SERVER_SIDE ADDRESS [CLIENT_OPTION...]: the server READs each message and WRITEs it
# back, and the client compares.
rping_between() {
	local port=7174 pings=5 options

	options=(-V -C "$pings" -S 9000 -p "$port" -a "$2")
	note_counters
	"$1" timeout "$WAIT_SECONDS" rping -s "${options[@]}" 2>"$SCRATCH/server" &
	wait_until listens $port "$1"
	"$(other "$1")" timeout "$WAIT_SECONDS" rping -c -v "${options[@]}" "${@:3}" >"$SCRATCH/pings"
	wait $!
	expect_eq "$(grep -c '^ping data' "$SCRATCH/pings")" $pings "answered pings"
	expect_counted rx_bytes $((pings * 9000))
	expect_clean_wire
}

# resources_are SUMMARY: whether "rdma resource" says so.
resources_are() {
	[[ $(rdma resource show) == "$1" ]]
}
