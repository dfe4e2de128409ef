#!/bin/bash
# SPDX-License-Identifier: MIT
#
# What the administrator has set on an RDMA device outlasts a reset. For rig solo.
# shellcheck source=storage.sh
. "$(dirname "$0")/storage.sh"

CGROUPS=/run/cgroups
OTHER_CARD=/sys/bus/pci/devices/0000:02:00.0

keeps_its_settings() {
	local name cm=/sys/kernel/config/rdma_cm/fabric packets

	name=$(rdma_device)
	rdma dev set "$name" name fabric
	defer rdma dev set fabric name "$name"
	mount -t cgroup2 --mkdir cgroups $CGROUPS
	defer umount $CGROUPS
	echo +rdma >$CGROUPS/cgroup.subtree_control
	mkdir $CGROUPS/job $cm
	defer rmdir $CGROUPS/job $cm
	echo "fabric hca_handle=2 hca_object=50" >$CGROUPS/job/rdma.max
	echo 104 >$cm/ports/1/default_roce_tos
	rdma_works
	packets=$(rdma_counter tx_packets)

	reset_function
	expect_eq "$(rdma_device)" fabric name
	expect_match "$(<$CGROUPS/job/rdma.max)" "fabric hca_handle=2 hca_object=50" "the cgroup's limits"
	expect_eq "$(<$cm/ports/1/default_roce_tos)" 104 "rdma_cm's type of service"
	expect_ge "$(rdma_counter tx_packets)" "$packets" "the count of packets"
	expect_service
}

stays_in_its_namespace() {
	local own others

	own=$(rdma_device) others=$(rdma_device peer)
	echo 1 >$OTHER_CARD/reset
	expect_eq "$(rdma_device)" "$own" "the host's devices"
	expect_eq "$(rdma_device peer)" "$others" "the namespace's devices"
	expect_service
}

add_case "name, cgroup limits, rdma_cm settings and counters" keeps_its_settings
add_case "the namespace" stays_in_its_namespace
run_cases
