#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: under_load.sh [FAULT...]
#
# Each fault strikes under iperf3, perftest and NVMe-oF. Every request must complete exactly once,
# no DMA may stray, the disk must be intact, and service must return.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

FAULTS=(reset bus_error hung_command failed_command stalled_card stalled_ethernet_queue
	stalled_nvme_queue lost_interrupts nonsense_completion nonsense_event link_flap bad_wire
	dead_card unbinding killed_processes)
TEST_MTU=1400
TEST_RING=64

# restarts_after COMMAND...: the driver resets the card by itself, and the netdev keeps its settings.
restarts_after() {
	mark_log
	"$@"
	wait_until was_restarted
	expect_eq "$(</sys/class/net/eth0/mtu)" "$TEST_MTU" MTU
	expect_match "$(ethtool -g eth0)" "Current.*RX:[[:space:]]*$TEST_RING" rings
}

expect_tx_timeout() { echo "selftest expects: NETDEV WATCHDOG" >/dev/kmsg; }
logged() { log_since_mark | grep -cE "$1" >/dev/null; }

strike_reset() { restarts_after reset_function; }
strike_bus_error() { restarts_after inject_bus_error; }
strike_hung_command() { restarts_after hang_a_command; }
strike_nonsense_completion() { restarts_after model-control garble cqe 1000000; }
strike_nonsense_event() { restarts_after model-control garble eqe 1; }

# The card will not let go of a QP, so its memory is safe only after a reset.
refuse_to_destroy() {
	ethtool -C eth0 adaptive-rx off
	defer ethtool -C eth0 adaptive-rx on
	model-control fail-command 1
	stop_job accountant
}

strike_failed_command() { restarts_after refuse_to_destroy; }

# The stack times only a queue that is full, and TCP stops sending before that.
fill_queue_after() {
	local packet

	"$@"
	for ((packet = 0; packet < 2 * TEST_RING; packet++)); do
		echo >"/dev/udp/$REMOTE_V4/9"
	done
}

times_out_after() {
	expect_tx_timeout
	restarts_after fill_queue_after "$@"
	logged "NETDEV WATCHDOG"
}

strike_stalled_card() { times_out_after model-control stall on; }

stall_qps() {
	local qp

	for qp; do
		model-control stall qp "$qp"
	done
}

strike_stalled_ethernet_queue() {
	# shellcheck disable=SC2046 # one word for each
	times_out_after stall_qps $(ethernet_qps)
}

strike_stalled_nvme_queue() {
	mark_log
	# shellcheck disable=SC2046 # one word for each
	stall_qps $(rdma -j resource show qp | jq '.[] | select(.type == "RC" and .pid == null) | .lqpn')
	wait_until logged "nvme0: Successfully reconnected"
}

strike_lost_interrupts() {
	mark_log
	model-control drop-interrupts 3
	wait_until logged "$CARD: vector [0-9]+ lost an interrupt"
}

carrier_is() { [[ $(</sys/class/net/eth0/carrier) == "$1" ]]; }

strike_link_flap() {
	mark_log
	defer model-control link up
	model-control link down
	wait_until carrier_is 0
	wait_until logged "nvme0: .*error recovery"
	model-control link up
	wait_until logged "nvme0: Successfully reconnected"
}

has_struck() { (($(model-control faults | grep -oP "$1=\K[0-9]+") >= $2)); }

strike_bad_wire() {
	local fault before

	for fault in loss corrupt duplicate reorder; do
		before=$(model-control faults | grep -oP "$fault=\K[0-9]+")
		defer model-control "$fault" 0
		model-control "$fault" 0.02
		wait_until has_struck "$fault" $((before + 20))
		model-control "$fault" 0
	done
	defer model-control delay 0
	model-control delay 20000
	wait_until reads_served $(($(rdma_counter rx_reads) + 10))
	model-control delay 0
}

strike_dead_card() {
	defer model-control dead off
	model-control dead on
	wait_until health_is state error
	replug
}

strike_unbinding() { rebind; }

strike_killed_processes() {
	pkill -KILL --parent "${load[fio]}"
	kill -KILL "${load[iperf3]}" "${load[perftest]}" "${load[accountant]}"
	wait "${load[iperf3]}" "${load[perftest]}" "${load[accountant]}" || true
	unset 'load[accountant]'
	expect_eq "$(rdma resource show ctx)" "" "user contexts"
}

survives() {
	local strays

	strays=$(model_status dma-faults)
	defer restore_rig
	# A fault that a failed case left in the card would fail the rest too.
	defer eval 'pings || reset_function'
	ip link set eth0 mtu "$TEST_MTU"
	ethtool -G eth0 rx "$TEST_RING" tx "$TEST_RING"
	start_load
	"strike_$1"
	stop_load
	expect_recovery
	expect_intact_disk "$1"
	expect_eq "$(model_status dma-faults)" "$strays" "stray DMA"
}

(($# > 0)) || set -- "${FAULTS[@]}"
for fault; do
	add_case "${fault//_/ } under load" survives "$fault"
done
add_leak_case
run_cases
