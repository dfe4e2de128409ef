#!/bin/bash
# SPDX-License-Identifier: MIT
#
# The card's clock, as linuxptp and rdma-core's example see it. The model says how far it is off.

# shellcheck source=tools/testing/selftests/scenic/net/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tools/testing/selftests/scenic/core/lib.sh
. "$(dirname "$0")/../core/lib.sh"

OFFSET_NS=3000000000
DRIFT_PPM=200
CLOSE_NS=5000
PTP4L=(ptp4l -H -m -q -i "$NETIF" --logSyncInterval=-2 --logMinDelayReqInterval=-2
	--logAnnounceInterval=-1 --summary_interval=-2 --tx_timestamp_timeout=1000
	--announceReceiptTimeout=20)

# lead CARD: prints how far that card's clock is ahead of the model's time.
lead() {
	[[ $(model-control card "$1" clock) =~ ns=([0-9]+)\ model-ns=([0-9]+) ]]
	echo $((BASH_REMATCH[1] - BASH_REMATCH[2]))
}

error() { echo $(($(lead 0) - $(lead 1))); }

# Whether the servo's last samples are all locked, close, and slowed by the drift to 1%, and
# whether the clocks really agree.
is_locked() {
	(($(error | tr -d -) < CLOSE_NS)) &&
		grep 'master offset' "$SCRATCH/follower" | tail -n 8 |
		awk -v near="$CLOSE_NS" -v ppb=$((DRIFT_PPM * 1000)) '
			$5 == "s2" && $4 ^ 2 < near ^ 2 && ($7 / ppb - 1) ^ 2 < 0.01 ^ 2 { good++ }
			END { exit good < 8 }'
}

# locks TRANSPORT
locks() {
	local WAIT_SECONDS=$((WAIT_SECONDS * 4))

	defer phc_ctl -q "$NETIF" freq 0
	defer model-control clock 0 0
	defer tail -n 3 "$SCRATCH/follower"
	model-control clock "$OFFSET_NS" "$DRIFT_PPM"
	expect_ge "$(error)" $((OFFSET_NS / 2)) "the error at the start"
	peer "${PTP4L[@]}" "$1" --serverOnly=1 >/dev/null &
	"${PTP4L[@]}" "$1" --clientOnly=1 >"$SCRATCH/follower" &
	wait_until is_locked
	echo "the clocks differ by $(error) ns"
}

outlasts_a_reset() {
	local before

	before=$(lead 0)
	reset_function
	wait_until pings
	expect_eq "$(lead 0)" "$before" "the clock's lead"
}

steps() {
	local before

	before=$(lead 0)
	phc_ctl -q "$NETIF" -- adj -2.5
	expect_eq "$(lead 0)" $((before - 2500000000)) "the clock's lead"
	phc_ctl -q "$NETIF" adj 2.5
}

stamps_completions() {
	local output

	peer ibv_rc_pingpong -t -c -n 50 -g "$(gid_index "$REMOTE_V4" peer)" >/dev/null &
	wait_until listens 18515 peer
	output=$(ibv_rc_pingpong -t -c -n 50 -g "$(gid_index "$LOCAL_V4")" "$REMOTE_V4")
	echo "$output"
	expect_match "$output" "Min receive completion clock cycles = [1-9]"
	expect_match "$output" "Average receive completion clock cycles = [1-9]"
}

add_case "a step loses no time" steps
add_case "a reset leaves the clock alone" outlasts_a_reset
add_case "ptp4l locks on over UDP" locks -4
add_case "ptp4l locks on over Ethernet" locks -2
add_case "ibv_rc_pingpong reads time stamps" stamps_completions
run_cases
