#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: nvme.sh NETWORK...
#
# NVMe over RDMA, which uses fast registration, remote invalidation, draining and SRQs.
# shellcheck source=storage.sh
. "$(dirname "$0")/storage.sh"

# carries TARGET_SIDE NETWORK [NVMET_RDMA_PARAMETER...]
carries() {
	local host

	host=$(other "$1")
	use_network "$2"
	serve_nvme "$1" "${@:3}"
	connect_nvme "$host"
	note_counters
	verify "$host" "$NVME_DISK"
	expect_verified_by_rdma
	[[ $1 == here ]] || expect_counted rx_reads 1
}

carries_through_srq() {
	carries here ipv4 use_srq=1
	expect_match "$(rdma resource show srq)" 'comm \[nvmet_rdma\]'
}

for network; do
	add_case "NVMe-oF, target peer, $network" carries peer "$network"
	[[ $RIG_PEER_NIC == scenic ]] || add_case "NVMe-oF, target here, $network" carries here "$network"
done
[[ $RIG_PEER_NIC != scenic ]] || add_case "NVMe-oF, target here, with an SRQ" carries_through_srq
run_cases
