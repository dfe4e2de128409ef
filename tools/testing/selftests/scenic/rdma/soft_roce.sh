#!/bin/bash
# SPDX-License-Identifier: MIT
# Verbs on an Alveo shell, from the kernel's Soft-RoCE on our interface. Each case runs one of the
# native card's tests.
# shellcheck source=../net/lib.sh
. "$(dirname "$0")/../net/lib.sh"

# perftest's default of 67 ms is less than a round trip on a busy machine. This gives 4 s.
PATIENT=(--qp-timeout 20)

is_on_our_interface() {
	expect_match "$(setting -i driver)" "^$RIG_NIC" "the interface's driver"
	expect_match "$(rdma link show)" "state ACTIVE .* netdev $NETIF"
	expect_eq "$(cat /sys/class/infiniband/*/node_desc)" rxe "the RDMA device"
}

# passes TEST [ARGUMENT...]
passes() {
	local errors

	errors=$(attribute statistics/rx_errors)
	"$(dirname "$0")/../$1" "${@:2}"
	expect_eq "$(attribute statistics/rx_errors)" "$errors" "the interface's receive errors"
}

add_case "Soft-RoCE runs on the shell's interface" is_on_our_interface
add_case "ibv_rc_pingpong" passes wire/pingpong.sh
add_case "perftest, with the server at the peer" passes apps/perftest.sh "${PATIENT[@]}"
add_case "perftest, with the server here" passes apps/perftest.sh --reverse "${PATIENT[@]}"
add_case "rping and the other programs of rdma_cm" passes rdma/cm.sh
add_case "NVMe-oF" passes rdma/nvme.sh ipv4
run_cases
