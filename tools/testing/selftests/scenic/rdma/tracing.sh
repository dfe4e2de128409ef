#!/bin/bash
# SPDX-License-Identifier: MIT
# The tracepoints, and the debug messages that name the field of a refusal.
# shellcheck source=storage.sh
. "$(dirname "$0")/storage.sh"

TRACING=/sys/kernel/tracing

set_tracing() { echo "$1" >"$TRACING"/events/scenic/enable; }
set_debugging() { echo "module scenic $1" >"$DEBUGFS"/dynamic_debug/control; }

traces() {
	local trace steps

	mountpoint -q "$TRACING" || mount -t tracefs tracefs "$TRACING"
	defer set_tracing 0
	set_tracing 1
	reset_function
	expect_service
	trace=$(grep "dev=$CARD" "$TRACING"/trace)
	steps=$(sed -n 's/.*scenic_reset: .* step=//p' <<<"$trace" | uniq | xargs)
	expect_eq "$steps" "flushed paused started restored" "the steps of the reset"
	expect_match "$trace" "scenic_command: dev=$CARD name=CreateQp object=1 status=Success ns=[0-9]+"
	expect_match "$trace" "scenic_qp_state: dev=$CARD qpn=[0-9]+ state=Rts"
}

names_the_field() {
	local pingpong=(ibv_rc_pingpong -n 1 -m 4096 -g "$(gid_index "$LOCAL_V4")") switch

	defer set_debugging -p
	for switch in -p +p; do
		set_debugging "$switch"
		mark_log
		"${pingpong[@]}" &>/dev/null &
		wait_until listens 18515
		"${pingpong[@]}" "$LOCAL_V4" &>/dev/null && fail "it connected"
		[[ $switch == +p || $(log_since_mark) != *path_mtu* ]] || fail "the log has it unasked"
	done
	expect_match "$(log_since_mark)" "$CARD: path_mtu 4096 is above 1024" "the log"
}

add_case "commands, QP states and the steps of a reset are traced" traces
add_case "a refusal names its field, when asked to" names_the_field
run_cases
