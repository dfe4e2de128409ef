#!/bin/bash
# SPDX-License-Identifier: MIT
# Gloo's ibverbs transport.
# shellcheck source=../rdma/common.sh
. "$(dirname "$0")/../rdma/common.sh"

VECTOR_BYTES=$((8 << 16))

# rank SIDE NUMBER ADDRESS
rank() {
	"$1" build/guest/gloo "$2" 2 "$store" "$(rdma_device "$1")" "$(gid_index "$3" "$1")"
}

allreduce() {
	# Both guests see the checkout.
	store=$(mktemp -d -p build)
	defer rm -r "$store"
	note_counters
	rank peer 1 "$REMOTE_V4" &
	expect_match "$(rank here 0 "$LOCAL_V4")" "has all [0-9]+ sums"
	wait $!
	expect_counted tx_bytes "$VECTOR_BYTES"
	expect_counted rx_bytes "$VECTOR_BYTES"
	expect_clean_wire
}

add_case "a ring allreduce" allreduce
run_cases
