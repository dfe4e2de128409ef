#!/bin/bash
# SPDX-License-Identifier: MIT
# The kernel's verbs, as the module in consumer/ uses them.
# shellcheck source=../core/lib.sh
. "$(dirname "$0")/../core/lib.sh"

run_in_kernel() {
	echo "$1" >/sys/module/consumer/parameters/run || fail "$(log_since_mark)"
}

passes() {
	mark_log
	run_in_kernel "$1"
}

is_waiting() {
	[[ $(log_since_mark) == *'waiting for the card to die'* ]]
}

flushes_for_a_dead_card() {
	defer restore_rig
	mark_log
	run_in_kernel dead_card &
	wait_until is_waiting
	reset_function
	wait $!
}

insmod "$(dirname "$RIG_MODULE")-consumer/consumer.ko" || exit
trap 'rmmod consumer' EXIT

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
add_case "software flushes for a dead card, with events" flushes_for_a_dead_card
run_cases
