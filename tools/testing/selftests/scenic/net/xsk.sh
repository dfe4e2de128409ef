#!/bin/bash
# SPDX-License-Identifier: MIT
#
# An AF_XDP socket carries checked frames both ways without copies, whatever happens to its queue.

# shellcheck source=tools/testing/selftests/scenic/net/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tools/testing/selftests/scenic/core/lib.sh
. "$(dirname "$0")/../core/lib.sh"

XSK=$(realpath "$(dirname "$0")/xsk.py")
FRAMES=1200

remove_program() { ip link set "$NETIF" xdpdrv off; }

# start_socket [CHUNK_SIZE]: sets $socket to its process. Frames that are not IP reach queue 0.
start_socket() {
	defer remove_program
	ip link set "$NETIF" xdpdrv obj "$CHECKOUT/build/selftests/net/to_socket.bpf.o" sec xdp
	"$XSK" answer "$NETIF" "${1:-2048}" >"$SCRATCH/state" &
	socket=$!
	wait_until grep -q ready "$SCRATCH/state"
}

ask() { peer "$XSK" ask "$NETIF" "$(attribute address)" "$1"; }

exchange() {
	local before

	wait_until pings
	before=$(counter xdp_redirect)
	ask "$FRAMES"
	expect_eq "$(counter xdp_redirect)" $((before + FRAMES)) "frames given to the socket"
}

# Starts frames that nobody checks, and waits until they reach the socket.
start_flood() {
	local before

	before=$(counter xdp_redirect)
	ask 0 &
	wait_until counter_reaches xdp_redirect $((before + 100))
}

# carries CHUNK_SIZE: the queue still serves the stack, though it has no buffers for long frames.
carries() {
	start_socket "$1"
	exchange
	start_echo
	expect_intact "$REMOTE_V4" 1000003
}

# survives COMMAND...
survives() {
	start_socket
	exchange
	"$@"
	exchange
}

down_and_up() {
	ip link set "$NETIF" down
	rig-up
}

resize() {
	keep_queues
	ethtool -G "$NETIF" rx 64 tx 64
}

refuses_jumbo_frames() {
	start_socket
	expect_refusal "Invalid argument" ip link set "$NETIF" mtu 3000
	expect_match "$(dmesg | tail -n 5)" "MTU is too large"
	exchange
}

closes_under_traffic() {
	start_socket
	start_flood
	kill "$socket"
	remove_program
	start_echo
	expect_intact "$REMOTE_V4" 1000003
}

unbinds_under_traffic() {
	start_socket
	defer restore_rig
	start_flood
	unbind
	wait "$socket"
	restore_rig
	wait_until pings
}

add_case "frames cross both ways in chunks of 2 KiB" carries 2048
add_case "and in chunks of 4 KiB" carries 4096
add_case "the socket works after a reset" survives reset_function
add_case "and after the interface was down" survives down_and_up
add_case "and after the rings were resized" survives resize
add_case "an MTU that a chunk cannot hold is refused" refuses_jumbo_frames
add_case "closing it under traffic gives the queue back" closes_under_traffic
add_case "unbinding the driver under traffic ends it with an error" unbinds_under_traffic
run_cases
