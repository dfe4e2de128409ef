#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: consumer.sh [all]
#
# The kernel's verbs, as the module in consumer/ uses them. `all` tries more wrong values in CQEs.
# shellcheck source=consumer/lib.sh
. "$(dirname "$0")/consumer/lib.sh"

# refuses CASE FALSIFICATION...: the driver believes nothing of the entry, and resets the card.
refuses() {
	defer restore_rig
	devlink health set pci/"$CARD" reporter card grace_period 0
	defer devlink health set pci/"$CARD" reporter card grace_period 500
	model-control falsify 1 "${@:2}"
	passes "$1"
	wait_until was_restarted
	expect_match "$(log_since_mark)" "a completion that fits no RDMA request" "the log"
}

add_case "inline and immediate data" passes inline_data
add_case "WRITE and READ of a fast region, until it is invalidated" passes remote_access
add_case "both atomics" passes atomics
add_case "an empty WRITE needs no key" passes empty_write
add_case "long and short requests share slots, across the wrap" passes ring_laps
add_case "a wrapping length, a full queue and a reset QP are refused" passes refusals
add_case "requests posted in ERR are flushed, with events" passes late_flush
add_case "RESET purges completions, and the QP works again" passes reset_purges
add_case "an SRQ, with its limit and last-WQE events" passes shared_receives
add_case "a datagram" passes datagram
add_case "destroying a QP in ERR waits for its completion handler" passes destroy_in_error
add_case "a DMA segment may be as long as a message" passes large_segments
add_case "destroyed QPs leave no entries in a CQ" passes teardown_with_a_backlog
add_case "software flushes the QPs that a reset has ended, with events" passes lost_qps
add_case "connecting during a reset fails in a way that NFS retries" passes connect_during_reset
add_case "CQs, an SRQ and a fast region outlast resets" passes restored_objects
add_case "a receive that is longer than its buffer" refuses false_receive receives length=4097
if [[ ${1:-} == all ]]; then
	add_case "a receive out of order" refuses false_receive receives index+1
	add_case "a network header on RC" refuses false_receive receives flags+4
	add_case "immediate data and an invalidation at once" refuses false_receive receives flags+3
	add_case "a WRITE with no immediate data" refuses false_receive receives kind=129
	add_case "a datagram that is shorter than its header" refuses false_datagram receives length=39
	add_case "a datagram from no possible QP" refuses false_datagram receives source=0x1000000
	add_case "an invalidation by a datagram" refuses false_datagram receives flags+2
	add_case "a send of another kind" refuses false_send sends kind=2
	add_case "a send of another length" refuses false_send sends length+1
	add_case "a signalled send that is skipped" refuses false_send sends index+1
fi
run_cases
