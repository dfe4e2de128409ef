#!/bin/bash
# SPDX-License-Identifier: MIT
# The card goes away while a process, or a consumer in the kernel, is using it.
# shellcheck source=storage.sh
. "$(dirname "$0")/storage.sh"

play_dead() {
	model-control dead on
}

status_of() {
	awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/status"
}

# outlives KIND ACTION: a process holds a context throughout.
outlives() {
	local holder

	defer restore_rig
	mkfifo "$SCRATCH/input"
	build/selftests/rdma/holder "$1" <"$SCRATCH/input" >"$SCRATCH/output" &
	holder=$!
	exec 3>"$SCRATCH/input"
	wait_until grep -q ready "$SCRATCH/output"
	expect_ge "$(status_of "$holder" VmPin)" 4 "pinned KiB"

	"$2"
	[[ $1 != removal ]] || expect_eq "$(status_of "$holder" VmPin)" 0 "pinned KiB"
	exec 3>&-
	wait "$holder"
	restore_rig
	rping_between peer "$REMOTE_V4"
}

start_nvme_traffic() {
	use_network ipv4
	serve_nvme peer
	connect_nvme here "$1"
	note_counters
	verify here "$NVME_DISK" --loops=1000000 2>/dev/null &
	wait_until verify_is_under_way
}

controller_is_gone() {
	[[ ! -e /sys/class/nvme/nvme0 ]]
}

# NVMe waits without a deadline for every request to be flushed, so it hangs unless all are.
nvme_lets_go() {
	defer restore_rig
	defer model-control dead off
	start_nvme_traffic ctrl_loss_tmo=0
	"$1"
	wait_until controller_is_gone
	wait $! && fail "fio did not notice"
	"$2"
	wait_until gid_index "$LOCAL_V4" >/dev/null 2>&1
	connect_nvme here
	verify here "$NVME_DISK"
}

# With the netdev down no transmit timeout comes to the rescue, and only the missing flush tells.
stall_quietly() {
	mark_log
	ip link set eth0 down
	model-control stall on
	echo 1 >/sys/class/nvme/nvme0/delete_controller
	wait_until was_restarted
	expect_match "$(log_since_mark)" "it did not flush a failed QP" "the log"
}

add_case "a process outlives unbinding" outlives removal unbind
add_case "a process outlives a reset" outlives reset reset_function
add_case "NVMe-oF lets go of an unbound card" nvme_lets_go unbind restore_rig
add_case "NVMe-oF lets go of a dead card" nvme_lets_go play_dead replug
add_case "NVMe-oF lets go of a card that does not flush" nvme_lets_go stall_quietly restore_rig
run_cases
