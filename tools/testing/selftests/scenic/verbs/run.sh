#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: run.sh loopback|peer|ipv4|ipv6|vlan|lossy PROGRAM [ARGUMENT...]
#
# Runs one of this folder's C programs: on this host alone, on the peer alone, or on both hosts
# over a kind of path.
set -eu

VLAN_ID=100
VLAN_NETWORK=198.51.100
LOSS=0.01

# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

path=$1
program=("$CHECKOUT/build/selftests/verbs/$2" "${@:3}")

# add_vlan HOST_NUMBER [peer]
add_vlan() {
	${2:-} ip link add link "$NETIF" name verbs type vlan id $VLAN_ID
	${2:-} ip address add "$VLAN_NETWORK.$1/24" dev verbs
	${2:-} ip link set verbs up
	wait_until gid_index "$VLAN_NETWORK.$1" "${2:-}" >/dev/null
}

# on_both_hosts LOCAL_ADDRESS REMOTE_ADDRESS
on_both_hosts() {
	local log

	log=$(mktemp)
	peer env VERBS_ADDRESS="$2" "${program[@]}" </dev/null >"$log" 2>&1 &
	VERBS_ADDRESS=$1 VERBS_PEER=$2 "${program[@]}" && wait $! && return
	grep -vE '^ok|^TAP|^1\.\.|RUN| OK ' "$log" | sed 's/^/# peer: /'
	return 1
}

case $path in
loopback) VERBS_ADDRESS=$LOCAL_V4 "${program[@]}" ;;
peer) peer env VERBS_ADDRESS="$REMOTE_V4" "${program[@]}" </dev/null ;;
ipv4) on_both_hosts "$LOCAL_V4" "$REMOTE_V4" ;;
ipv6) on_both_hosts "$LOCAL_V6" "$REMOTE_V6" ;;
vlan)
	trap 'ip link delete verbs; peer ip link delete verbs' EXIT
	add_vlan 1
	add_vlan 2 peer
	on_both_hosts $VLAN_NETWORK.1 $VLAN_NETWORK.2
	;;
lossy)
	trap 'model-control loss 0' EXIT
	model-control loss $LOSS
	on_both_hosts "$LOCAL_V4" "$REMOTE_V4"
	;;
*) fail "unknown path: $path" ;;
esac
