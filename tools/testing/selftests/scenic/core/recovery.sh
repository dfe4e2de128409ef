#!/bin/bash
# SPDX-License-Identifier: MIT
#
# What the administrator sees of a fault, in devlink and debugfs, and can do about it.

# shellcheck source=tools/testing/selftests/scenic/core/lib.sh
. "$(dirname "$0")/lib.sh"

TEST_MTU=1400

recovers_from() {
	local faults

	faults=$(model_status dma-faults)
	defer restore_rig
	ip link set eth0 mtu "$TEST_MTU"
	start_traffic
	mark_log
	"$@"
	wait_until was_restarted
	wait_until health_is state healthy
	expect_eq "$(</sys/class/net/eth0/mtu)" "$TEST_MTU" MTU
	expect_eq "$(model_status dma-faults)" "$faults" "stray DMA"
	ip link set eth0 mtu "$RIG_MTU"
	expect_service
}

reports_a_timeout() {
	local errors recoveries

	errors=$(health error) recoveries=$(health recover)
	devlink health dump clear pci/"$CARD" reporter card
	recovers_from hang_a_command
	expect_eq "$(health error)" $((errors + 1)) errors
	expect_eq "$(health recover)" $((recoveries + 1)) recoveries
	expect_match "$(devlink health dump show pci/"$CARD" reporter card)" "a command timed out" dump
}

waits_for_the_administrator() {
	defer devlink health set pci/"$CARD" reporter card auto_recover true
	devlink health set pci/"$CARD" reporter card auto_recover false
	hang_a_command
	wait_until health_is state error
	expect_eq "$(diagnosis .state)" dead state
	expect_eq "$(model_status bus-master)" off "bus mastering"
	devlink health recover pci/"$CARD" reporter card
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

shows_commands_and_queues() {
	local qp

	qp=$(ethernet_qps | head -n 1)
	# RSS chooses the queue, and so the EQ, by a random key.
	expect_match "$(<"$CARD_DEBUGFS/queues")" "eq . events=[1-9].*qp 1 .*qp $qp events=0 state=Rts"
	model-control fail-command 1
	run_a_command
	expect_match "$(<"$CARD_DEBUGFS/commands")" "QueryQp object=$qp status=Success.*status=Internal"
}

open_file_holds_the_module() {
	defer restore_rig
	exec 3<"$CARD_DEBUGFS/queues"
	expect_refusal "in use" rmmod scenic
	unbind
	expect_refusal "Input/output error" cat <&3
	exec 3<&-
}

add_case "debugfs shows commands and queues" shows_commands_and_queues
add_case "an open debugfs file outlasts the card" open_file_holds_the_module
add_case "a function-level reset" recovers_from reset_function
add_case "a command that times out, as devlink reports it" reports_a_timeout
add_case "recovery by hand" waits_for_the_administrator
add_case "lost interrupts" catches_a_lost_interrupt
add_case "a card that vanishes" outlives_a_vanished_card
run_cases
