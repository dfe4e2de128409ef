#!/bin/bash
# SPDX-License-Identifier: MIT
# The card goes away while a process, or a consumer in the kernel, is using it.
# shellcheck source=storage.sh
. "$(dirname "$0")/storage.sh"
# shellcheck source=../core/lib.sh
. "$(dirname "$0")/../core/lib.sh"

reset() {
	echo 1 >"$CARD_DIR/reset"
}

play_dead() {
	model-control dead on
}

status_of() {
	awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/status"
}

# outlives ACTION: a process holds a context throughout.
outlives() {
	local holder

	defer restore_rig
	mkfifo "$SCRATCH/input"
	build/selftests/rdma/holder <"$SCRATCH/input" >"$SCRATCH/output" &
	holder=$!
	exec 3>"$SCRATCH/input"
	wait_until grep -q ready "$SCRATCH/output"
	expect_ge "$(status_of "$holder" VmPin)" 4 "pinned KiB"
	expect_eq "$(mapped_card_pages "$holder")" 1 "doorbell pages"

	"$1"
	expect_eq "$(status_of "$holder" VmPin)" 0 "pinned KiB"
	expect_eq "$(mapped_card_pages "$holder")" 0 "doorbell pages"
	exec 3>&-
	wait "$holder"
	restore_rig
	rping_between peer "$REMOTE_V4"
}

# How many writable mappings of a uverbs device have a page behind them, by /proc/PID/pagemap.
mapped_card_pages() {
	local start entry present=0

	while IFS=- read -r start _; do
		entry=$(dd if="/proc/$1/pagemap" bs=8 skip=$((16#$start / 4096)) count=1 status=none |
			od -An -td8)
		((entry >= 0)) || present=$((present + 1))
	done < <(grep -E ' .w.s .*uverbs' "/proc/$1/maps")
	echo "$present"
}

is_busy() {
	(($(counted rx_bytes) > VERIFIED_BYTES / 4))
}

start_nvme_traffic() {
	use_network ipv4
	serve_nvme peer
	connect_nvme here "$1"
	note_counters
	verify here "$NVME_DISK" --loops=1000000 2>/dev/null &
	wait_until is_busy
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

add_case "a process outlives unbinding" outlives unbind
add_case "a process outlives a reset" outlives reset
add_case "NVMe-oF lets go of an unbound card" nvme_lets_go unbind restore_rig
add_case "NVMe-oF lets go of a dead card" nvme_lets_go play_dead replug
run_cases
