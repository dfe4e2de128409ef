#!/bin/bash
# SPDX-License-Identifier: MIT
# UCX, and Open MPI on it. UCX falls back to TCP silently, so the card's counters are the proof.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

PORT=13337
SIZE=65536
ITERATIONS=20
# What the example reduces: 2^17 words of 8 bytes.
ALLREDUCE_BYTES=$((1 << 20))

# UD carries the set-up of RC connections. With no other transport listed, there is no fallback.
export UCX_TLS=rc_verbs,ud_verbs,self

# carries COUNTER BYTES COMMAND...
carries() {
	local before

	before=$(rdma_counter "$1" peer)
	"${@:3}"
	expect_ge $(($(rdma_counter "$1" peer) - before)) "$2" "the other card's $1"
}

# ucx_perftest ends when its standard input does, so each end gets one that never will.
perftest() {
	local command="ucx_perftest -t $1 -s $SIZE -n $ITERATIONS -w 1 -f </dev/ptmx"

	client-server --server "$command" "$PORT" sh -c "$command $REMOTE_V4"
}

# mpi EXAMPLE OUTPUT: with the line of Documentation/mpi.rst. Nothing else may be printed.
mpi() {
	mpicc -O1 -Wall -Werror -o "build/guest/$1" "tools/examples/$1.c"
	mpirun --allow-run-as-root --host a,b --mca pml ucx --mca osc ucx --mca btl self \
		--mca opal_common_ucx_tls any --mca opal_common_ucx_devices any \
		-x UCX_TLS -x UCX_FENCE_MODE=weak "build/guest/$1" 2>&1 | tee "$SCRATCH/output"
	expect_eq "$(<"$SCRATCH/output")" "$2"
}

add_case "ucx_perftest tag_bw" carries rx_bytes $((SIZE * ITERATIONS)) perftest tag_bw
add_case "ucx_perftest ucp_put_bw" carries rx_bytes $((SIZE * ITERATIONS)) perftest ucp_put_bw
add_case "ucx_perftest ucp_get" carries tx_bytes $((SIZE * ITERATIONS)) perftest ucp_get
add_case "MPI_Allreduce" carries rx_bytes $ALLREDUCE_BYTES \
	mpi allreduce "2 ranks agree on all 131072 sums"
add_case "MPI windows" carries rx_reads 1 mpi windows "2 ranks put, got and counted through windows"
run_cases
