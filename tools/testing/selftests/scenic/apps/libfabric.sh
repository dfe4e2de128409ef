#!/bin/bash
# SPDX-License-Identifier: MIT
# libfabric's verbs provider, with the data checked by fi_pingpong.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

PORT=47592
SIZE=65536
ITERATIONS=20

# pingpong PROVIDER ENDPOINT_TYPE
pingpong() {
	local before

	before=$(rdma_counter rx_bytes peer)
	client-server "$PORT" fi_pingpong -p "$1" -e "$2" -c -S "$SIZE" -I "$ITERATIONS"
	expect_ge $(($(rdma_counter rx_bytes peer) - before)) $((SIZE * ITERATIONS)) "RDMA bytes"
}

add_case "fi_pingpong on connected endpoints" pingpong verbs msg
add_case "fi_pingpong on reliable datagrams" pingpong 'verbs;ofi_rxm' rdm
run_cases
