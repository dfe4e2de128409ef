#!/bin/bash
# SPDX-License-Identifier: MIT
# A project's tests, for: scripts/vm --guests 3 --package qperf ./run-tests.sh
set -euo pipefail

# An MPI job with a rank in each guest, on a wire that loses one frame in a hundred.
model-control loss 0.01
mpirun --allow-run-as-root --host a,b,c --mca pml ucx --mca osc ucx --mca btl self \
	--mca opal_common_ucx_tls any --mca opal_common_ucx_devices any \
	-x UCX_TLS=rc_verbs,ud_verbs,self -x UCX_FENCE_MODE=weak ./windows
model-control faults
model-control loss 0

# Round trips between A and C.
ssh c qperf &
qperf c --use_cm 1 --time 1 rc_lat quit
wait
