#!/bin/bash
# SPDX-License-Identifier: MIT
# Sockets that RDMA carries: the kernel's RDS, and the rsockets of librdmacm.
# shellcheck source=../rdma/common.sh
. "$(dirname "$0")/../rdma/common.sh"

RDS_ECHO=$(realpath "$(dirname "$0")/rds-echo")
PORT=7471
SIZE=100003
MESSAGES=10

rds() {
	local side

	for side in here peer; do
		"$side" modprobe rds_rdma
	done
	peer "$RDS_ECHO" "$REMOTE_V4" "$PORT" >"$SCRATCH/server" &
	wait_until grep -q bound "$SCRATCH/server"
	note_counters
	timeout "$WAIT_SECONDS" "$RDS_ECHO" "$LOCAL_V4" "$PORT" "$REMOTE_V4" 1 4096 4097 "$SIZE"
	expect_counted tx_bytes "$SIZE"
	expect_counted rx_bytes "$SIZE"
	expect_clean_wire
}

# With "-T v" both ends check the data. "-T b" makes them block, and not spin.
rsockets() {
	local checked=(rstream -p "$PORT" -S "$SIZE" -C "$MESSAGES" -I 1 -T v -T b)

	note_counters
	client-server --server "${checked[*]}" "$PORT" "${checked[@]}" -s "$REMOTE_V4"
	expect_counted tx_bytes $((SIZE * MESSAGES))
	expect_counted rx_bytes $((SIZE * MESSAGES))
	expect_clean_wire
}

add_case "RDS echoes datagrams" rds
add_case "rsockets carry a checked stream" rsockets
run_cases
