#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: reserves.sh small|controllers
#
# Processes leave room on the card for the kernel's consumers, and those for Ethernet. `small` fills
# a card with small tables. `controllers` needs 3 GiB of memory.
# shellcheck source=consumer/lib.sh
. "$(dirname "$0")/consumer/lib.sh"

declare -A SMALL=([doorbell_pages]=24 [cqs]=2560 [qps]=48 [srqs]=12 [keys]=1536 [translation_pages]=131072)

shrink_card() {
	local table

	defer rebind
	defer model-control limit own
	for table in "${!SMALL[@]}"; do
		model-control limit "$table" "${SMALL[$table]}"
	done
	rebind
}

is_full() {
	kill -0 "$1" || fail "the hoarder has failed"
	grep -q full "$SCRATCH/output"
}

connects_beside_a_hoarder() {
	# shellcheck disable=SC2034 # wait_until reads it
	local WAIT_SECONDS=120

	shrink_card
	mkfifo "$SCRATCH/input"
	build/selftests/rdma/hoarder <"$SCRATCH/input" >"$SCRATCH/output" &
	exec 3>"$SCRATCH/input"
	wait_until is_full $!

	use_network ipv4
	serve_nvme peer
	connect_nvme here
	verify here "$NVME_DISK" --size=1m
	passes regions_leave_room
}

case $1 in
small) add_case "NVMe-oF connects beside a hoarder, and fast regions leave room" connects_beside_a_hoarder ;;
controllers) add_case "the QPs and fast regions of 16 controllers on 128 CPUs" passes sixteen_controllers ;;
esac
run_cases
