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
	mount -t cgroup2 --mkdir cgroups "$CGROUPS"
	defer umount "$CGROUPS"
	echo +rdma >"$CGROUPS"/cgroup.subtree_control
	mkdir "$CGROUPS"/job "$cm"
	defer rmdir "$CGROUPS"/job "$cm"
	echo "fabric hca_handle=2 hca_object=50" >"$CGROUPS"/job/rdma.max
	echo 104 >"$cm"/ports/1/default_roce_tos
	rdma_works
	packets=$(rdma_counter tx_packets)

	reset_function
	expect_eq "$(rdma_device)" fabric name
	expect_match "$(<"$CGROUPS"/job/rdma.max)" "fabric hca_handle=2 hca_object=50" "the cgroup's limits"
	expect_eq "$(<"$cm"/ports/1/default_roce_tos)" 104 "rdma_cm's type of service"
	expect_ge "$(rdma_counter tx_packets)" "$packets" "the count of packets"
	expect_service
}

stays_in_its_namespace() {
	local own others

	own=$(rdma_device) others=$(rdma_device peer)
	echo 1 >"$OTHER_CARD"/reset
	expect_eq "$(rdma_device)" "$own" "the host's devices"
	expect_eq "$(rdma_device peer)" "$others" "the namespace's devices"
	expect_service
}

# The core makes QP1 anew on a move between namespaces, and would not try again.
connects_after_a_move_while_down() {
	local name

	name=$(rdma_device)
	devlink health set pci/"$CARD" reporter card auto_recover false
	defer devlink health set pci/"$CARD" reporter card auto_recover true
	hang_a_command
	wait_until health_is state error
	ip netns add container
	rdma dev set "$name" netns container
	ip netns delete container
	wait_until test -e "/sys/class/infiniband/$name"
	devlink health recover pci/"$CARD" reporter card
	expect_service
}

# Linux does not replace such a receive, so the driver must keep it.
keeps_the_receives_of_qp1() {
	devlink health set pci/"$CARD" reporter card grace_period 0
	defer devlink health set pci/"$CARD" reporter card grace_period 500
	mark_log
	model-control falsify 1 qp 1 receives status=4
	defer model-control falsify 0
	peer timeout "$WAIT_SECONDS" rping -c -a "$LOCAL_V4" &>/dev/null &
	wait_until was_restarted
	expect_service
}

add_case "name, cgroup limits, rdma_cm settings and counters" keeps_its_settings
add_case "the namespace" stays_in_its_namespace
add_case "a move between namespaces while the card is down" connects_after_a_move_while_down
add_case "a failed receive of QP1" keeps_the_receives_of_qp1
run_cases
