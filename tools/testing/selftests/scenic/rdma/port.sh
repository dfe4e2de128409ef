#!/bin/bash
# SPDX-License-Identifier: MIT
# The port follows the netdev, and the "rdma" tool shows the device.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

# link_is STATE PHYSICAL_STATE
link_is() {
	[[ $(rdma link show) == *"state $1 physical_state $2 netdev eth0"* ]]
}

has_logged() {
	grep -q "$1" "$SCRATCH/events"
}

follows_the_carrier() {
	link_is ACTIVE LINK_UP
	stdbuf -oL ibv_asyncwatch >"$SCRATCH/events" &
	wait_until has_logged 'async event FD'
	defer model-control link up
	model-control link down
	wait_until link_is DOWN POLLING
	wait_until has_logged IBV_EVENT_PORT_ERR
	model-control link up
	wait_until link_is ACTIVE LINK_UP
	wait_until has_logged IBV_EVENT_PORT_ACTIVE
}

follows_the_interface() {
	defer rig-up
	ip link set eth0 down
	link_is DOWN DISABLED
	rig-up
	wait_until link_is ACTIVE LINK_UP
	rping_between peer "$REMOTE_V4"
}

follows_the_mtu() {
	local pair

	defer ip link set eth0 mtu "$RIG_MTU"
	for pair in 1500:1024 2200:2048 4200:4096 9000:4096; do
		ip link set eth0 mtu "${pair%:*}"
		expect_match "$(ibv_devinfo)" "active_mtu:[[:space:]]+${pair#*:} " "at MTU ${pair%:*}, the port"
	done
}

has_counted() {
	(($(counted "$1") > 0))
}

has_failed_more_than() {
	(($(rdma_counter completion_errors "$1") > $2))
}

# stops_writes WRITER_SIDE COMMAND...: no payload crosses the port once the command has returned.
stops_writes() {
	local write_bw=(ib_write_bw -F -s 4096 -t 2 --run_infinitely) port=18515 errors direction=tx

	use_network ipv4
	[[ $1 == here ]] || direction=rx
	defer peer rig-up
	defer rig-up
	ip link set eth0 mtu 4200
	peer ip link set eth0 mtu 4200
	errors=$(rdma_counter completion_errors "$1")
	note_counters
	"$(other "$1")" "${write_bw[@]}" &>/dev/null &
	wait_until listens "$port" "$(other "$1")"
	"$1" "${write_bw[@]}" "${address[$(other "$1")]}" &>/dev/null &
	wait_until has_counted "${direction}"_bytes
	"${@:2}"
	note_counters
	wait_until has_failed_more_than "$1" "$errors"
	expect_eq "$(counted tx_bytes) $(counted rx_bytes)" "0 0" "bytes sent and received"
}

refuses_a_larger_path_mtu() {
	local pingpong=(ibv_rc_pingpong -n 1 -s 4096 -g "$(gid_index "$LOCAL_V4")") port=18515

	defer ip link set eth0 mtu "$RIG_MTU"
	ip link set eth0 mtu 2143
	timeout "$WAIT_SECONDS" "${pingpong[@]}" -m 2048 &>"$SCRATCH/server" &
	wait_until listens "$port"
	timeout "$WAIT_SECONDS" "${pingpong[@]}" -m 2048 "$LOCAL_V4" &>/dev/null && fail "it connected"
	expect_match "$(<"$SCRATCH/server")" "Failed to modify QP to RTR" "the server's output"
	wait $! || true

	ip link set eth0 mtu 2144
	"${pingpong[@]}" -m 2048 >/dev/null &
	wait_until listens "$port"
	"${pingpong[@]}" -m 2048 "$LOCAL_V4" >/dev/null
	wait $!
}

lists_resources() {
	local idle

	idle=$(rdma resource show)
	expect_match "$(rdma resource show qp)" 'lqpn 1 type GSI state RTS .*\[ib_core\]'
	peer rping -s -a "$REMOTE_V4" &
	wait_until listens 7174 peer
	rping -c -a "$REMOTE_V4" &
	wait_until lists qp 'type RC state RTS .* comm rping'
	lists cq 'cqe [0-9]+ .* comm rping'
	lists mr 'mrlen 64 .* comm rping'
	kill -KILL $!
	wait_until resources_are "$idle"
}

lists() {
	[[ $(rdma resource show "$1") =~ $2 ]]
}

shows_statistics() {
	rping_between peer "$REMOTE_V4"
	expect_eq "$(counted rx_reads)" 5 "READs served"
	expect_eq "$(counted rx_writes)" 5 "WRITEs received"
	expect_match "$(rdma statistic show)" " rx_reads $(rdma_counter rx_reads) "
}

add_case "the port follows the carrier, with events" follows_the_carrier
add_case "the port follows the interface" follows_the_interface
add_case "the active MTU follows the interface's" follows_the_mtu
add_case "a port that is down sends nothing" stops_writes here ip link set eth0 down
add_case "a port that is down takes nothing" stops_writes peer ip link set eth0 down
add_case "nothing above a lowered MTU is sent" stops_writes here ip link set eth0 mtu 1500
add_case "nothing above a lowered MTU is taken" stops_writes peer ip link set eth0 mtu 1500
add_case "a path MTU above the active one is refused" refuses_a_larger_path_mtu
add_case "rdma resource lists a process's objects until it is killed" lists_resources
add_case "rdma statistic shows the card's counters" shows_statistics
run_cases
