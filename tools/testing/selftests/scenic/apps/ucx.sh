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

allreduce() {
	mpicc -O1 -Wall -Werror -o build/guest/allreduce tools/examples/allreduce.c
	mpirun --allow-run-as-root --host a,b --mca plm_ssh_agent peer-ssh \
		--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self \
		-x UCX_TLS build/guest/allreduce | tee "$SCRATCH/output"
	expect_match "$(<"$SCRATCH/output")" "2 ranks agree"
}

add_case "ucx_perftest tag_bw" carries rx_bytes $((SIZE * ITERATIONS)) perftest tag_bw
add_case "ucx_perftest ucp_put_bw" carries rx_bytes $((SIZE * ITERATIONS)) perftest ucp_put_bw
add_case "ucx_perftest ucp_get" carries tx_bytes $((SIZE * ITERATIONS)) perftest ucp_get
add_case "MPI_Allreduce" carries rx_bytes $ALLREDUCE_BYTES allreduce
run_cases
