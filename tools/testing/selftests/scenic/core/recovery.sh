#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Faults of the card under traffic. The netdev must come back with its settings, and new RDMA
# connections must work.

# shellcheck source=tools/testing/selftests/scenic/core/lib.sh
. "$(dirname "$0")/lib.sh"

TEST_MTU=1400
AER_COMPLETER_ABORT=0x8000

# health FIELD: prints the reporter's state, or its count of errors or recoveries.
health() { devlink -j health show pci/$CARD reporter card | jq -r ".health[][0].$1"; }
health_is() { [[ $(health "$1") == "$2" ]]; }
was_restarted() { [[ $(log_since_mark) == *"$CARD: the card is running again"* ]]; }

# Has the driver run a command. Whether that succeeds is the caller's to judge.
run_a_command() { ethtool -S eth0 --all-groups &>/dev/null || true; }

hang_a_command() {
	model-control hang-command 1
	run_a_command
}

reset_function() { echo 1 >$CARD_DIR/reset; }

inject_bus_error() {
	modprobe aer_inject
	# struct aer_error_inj: bus, device, function, then the uncorrectable status and six words.
	python3 -c "import struct; open('/dev/aer_inject', 'wb', 0).write(
		struct.pack('3B7I', 1, 0, 0, $AER_COMPLETER_ABORT, *[0] * 6))"
}

recovers_from() {
	local faults

	faults=$(model_status dma-faults)
	defer restore_rig
	ip link set eth0 mtu $TEST_MTU
	start_traffic
	mark_log
	"$@"
	wait_until was_restarted
	wait_until health_is state healthy
	expect_eq "$(</sys/class/net/eth0/mtu)" $TEST_MTU MTU
	expect_eq "$(model_status dma-faults)" "$faults" "stray DMA"
	ip link set eth0 mtu "$RIG_MTU"
	expect_service
}

reports_a_timeout() {
	local errors recoveries

	errors=$(health error) recoveries=$(health recover)
	devlink health dump clear pci/$CARD reporter card
	recovers_from hang_a_command
	expect_eq "$(health error)" $((errors + 1)) errors
	expect_eq "$(health recover)" $((recoveries + 1)) recoveries
	expect_match "$(devlink health dump show pci/$CARD reporter card)" "a command timed out" dump
}

waits_for_the_administrator() {
	defer devlink health set pci/$CARD reporter card auto_recover true
	devlink health set pci/$CARD reporter card auto_recover false
	hang_a_command
	wait_until health_is state error
	expect_eq "$(diagnosis .state)" dead state
	expect_eq "$(model_status bus-master)" off "bus mastering"
	devlink health recover pci/$CARD reporter card
	expect_service
}

catches_a_lost_interrupt() {
	wait_until pings
	mark_log
	defer model-control drop-interrupts 0
	model-control drop-interrupts 1000
	ping -q -c 1 -W "$WAIT_SECONDS" "$REMOTE_V4" >/dev/null
	expect_match "$(log_since_mark)" "$CARD: vector [0-9]+ lost an interrupt" "the log"
}

outlives_a_vanished_card() {
	start_traffic
	model-control dead on
	defer expect_service
	defer replug
	wait_until health_is state error
	expect_eq "$(diagnosis .state)" dead state
}

add_case "a function-level reset" recovers_from reset_function
add_case "a command that times out, as devlink reports it" reports_a_timeout
add_case "an uncorrectable bus error" recovers_from inject_bus_error
add_case "recovery by hand" waits_for_the_administrator
add_case "lost interrupts" catches_a_lost_interrupt
add_case "a card that vanishes" outlives_a_vanished_card
run_cases
