#!/bin/bash
# SPDX-License-Identifier: MIT
# `peer` behaves like a local command, which every test between two ends relies on.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

runs_there() {
	expect_match "$(peer ip -brief address show eth0)" "$REMOTE_V4/24"
	expect_eq "$(GREETING='a  b' peer printenv GREETING LOCAL_V4 PWD)" \
		"$(printf '%s\n' 'a  b' "$REMOTE_V4" "$PWD")"
}

streams_and_status() {
	local status=0

	head -c 300000 /dev/urandom >"$SCRATCH/in"
	peer 'cat; echo oh >/dev/stderr; exit 7' <"$SCRATCH/in" >"$SCRATCH/out" 2>"$SCRATCH/err" ||
		status=$?
	cmp "$SCRATCH/in" "$SCRATCH/out"
	expect_eq "$status $(<"$SCRATCH/err")" "7 oh"
}

gone() {
	! peer pgrep -fx "sleep 987"
}

# ends_with SIGNAL STATUS
ends_with() {
	local status=0

	peer sleep 987 &
	wait_until peer pgrep -fx "sleep 987"
	kill "-$1" $!
	wait $! || status=$?
	expect_eq "$status" "$2"
	wait_until gone
}

add_case "it runs at the other end, in our environment" runs_there
add_case "streams and the status pass" streams_and_status
add_case "a signal passes" ends_with TERM 143
add_case "the command dies with its caller" ends_with KILL 137
run_cases
