#!/bin/bash
# SPDX-License-Identifier: MIT
# The OpenNIC driver comes back from each fault of the card.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

# The model's faults name queue 0.
use_one_queue() { use_queues 1; }

# strikes COUNTER REQUEST...: the fault raises the counter.
strikes() {
	local before

	before=$(counter "$1")
	mark_log
	model-control "${@:2}"
	wait_until counter_reaches "$1" $((before + 1))
}

# restarts_queue COUNTER REQUEST...: a connection lives through it, and the link stays up.
restarts_queue() {
	local before

	use_one_queue
	before="$(counter recoveries) $(attribute carrier_changes)"
	under_traffic strikes "$@"
	expect_eq "$(counter recoveries) $(attribute carrier_changes)" "$before" "restarts of the port"
}

# restarts_port CAUSE RESETS REQUEST...: so it does here, where the card is reset RESETS times.
restarts_port() {
	local resets

	use_one_queue
	defer model-control stall tx off
	resets=$(model qdma-resets)
	under_traffic strikes recoveries "${@:3}"
	expect_match "$(log_since_mark)" "restarting the port: $1" "the log"
	expect_match $(($(model qdma-resets) - resets)) "^$2$" "the resets of the card"
}

# With orphans, a driver that runs out of buffers takes each later frame from the wrong one.
more_than_the_ring_holds() {
	local length dropped

	use_one_queue
	ethtool -G "$NETIF" rx 128
	defer model-control orphans off
	model-control orphans on
	dropped=$(counter rx_bad_completions)
	for length in 60 $((RIG_MAX_FRAME - 4)); do
		strikes rx_ring_overflows inject 1000 "$length"
		pings
	done
	intact
	expect_eq "$(counter rx_bad_completions)" "$dropped" "the bad completions"
}

# One false record could be replaced before the driver reads it.
lie_until_noticed() {
	strikes recoveries lie-index 65000 1000
	model-control lie-index 0 0
}

false_tx_index() {
	defer model-control lie-index 0 0
	under_traffic lie_until_noticed
	expect_match "$(log_since_mark)" "frames as sent that it was never given.*resetting the card"
}

lost_interrupts() {
	defer model-control drop-interrupts 0
	model-control drop-interrupts 1000000
	arrives 5 60
	restarts_port "QDMA has reported" 1 error length
}

corrected_error() {
	local before

	before=$(counter recoveries)
	model-control error ram
	# Only the monitor can bring these, so it has run.
	defer model-control drop-interrupts 0
	model-control drop-interrupts 1000000
	arrives 1 60
	arrives 1 60
	expect_eq "$(counter recoveries)" "$before" "the recoveries"
}

bad_fcs() {
	local before

	before=$(statistic rx_errors)
	restarts_port "a frame with a bad FCS" "[01]" bad-fcs 1
	expect_eq "$(statistic rx_errors)" $((before + 1)) "the receive errors"
	expect_status stale-lengths=0
}

mended_shell() {
	defer restore_rig
	unbind
	model-control stale-lengths off
	mark_log
	bring_up
	! log_has "needs a restart" || fail "the driver takes the shell for one with the defect"
	restarts_queue adapter_rx_errors bad-fcs 1
}

# gives_up CAUSE FAULT CURE: the port stays down, with no DMA, until the administrator tries again.
gives_up() {
	defer restore_rig
	mark_log
	# shellcheck disable=SC2086 # the words of a request
	model-control $2
	[[ $2 == dead* ]] || model-control error length
	wait_until log_has "Take the interface down and up"
	expect_match "$(log_since_mark)" "$1" "the log"
	attribute_is carrier 0
	[[ $2 == dead* ]] || expect_status bus-master=off
	# shellcheck disable=SC2086
	model-control $3
	[[ $2 != dead* ]] || replug
	ip link set "$NETIF" down
	bring_up
	pings
}

replug() {
	echo 1 >"$CARD_DIR/remove"
	echo 1 >/sys/bus/pci/rescan
	bring_up
}

hung_commands() {
	# The driver has no way to know when the window is free again.
	excuse_violations
	gives_up "does not finish a command" "hang commands on" "hang commands off"
}

hung_resets() {
	excuse_violations
	gives_up "does not leave its reset" "hang resets on" "hang resets off"
}

add_case "a completion ring that overflows" restarts_queue rx_ring_overflows overflow 0
add_case "more frames than the ring holds" more_than_the_ring_holds
add_case "a completion with an error" restarts_queue rx_bad_completions error completion 0
add_case "a length of zero" restarts_queue rx_bad_completions lie-length 0
add_case "a length above any frame's" restarts_queue rx_bad_completions lie-length 65535
add_case "a descriptor that cannot be fetched" restarts_port "QDMA has reported" 1 error fetch 0
add_case "a fatal error of reception" restarts_port "QDMA has reported" 1 error length
add_case "an error that QDMA has corrected" corrected_error
add_case "a transmit timeout" restarts_port "a transmit queue has stalled" 1 stall tx on
add_case "a transmit index beyond the ring" false_tx_index
add_case "lost interrupts" lost_interrupts
add_case "a bad FCS" bad_fcs
add_case "a bad FCS, on a shell that is mended" mended_shell
add_case "no DMA has faulted" no_dma_faults
add_case "commands that never end" hung_commands
add_case "resets that never end" hung_resets
add_case "a dead card" gives_up "the card is dead" "dead on" "dead off"
run_cases
