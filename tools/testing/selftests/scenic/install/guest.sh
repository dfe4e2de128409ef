#!/bin/bash
# SPDX-License-Identifier: MIT
# What a new user tries after the first boot with the driver. Runs in the guest of new_user.sh.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

DEVICES=/sys/bus/pci/devices
NEAR=$DEVICES/0000:01:00.0
FAR=$DEVICES/0000:02:00.0
COYOTE=0000:03:00.0
OPENNIC=0000:04:00.0
CHANGING=0000:05:00.0
PERFTEST_PORT=18515
WAIT_SECONDS=120

driver_of() { basename "$(readlink "$1/driver")"; }

# Nothing here has asked for a module: udev has.
loads_by_itself() {
	wait_until test -e /dev/infiniband/uverbs0 -a -e /dev/infiniband/uverbs1
	udevadm settle
	expect_eq "$(driver_of $NEAR) $(driver_of $FAR)" "scenic scenic" "the cards' drivers"
	expect_match "$(modinfo -F filename scenic)" /updates/dkms/
	expect_eq "$(modinfo -F signer scenic)" "DKMS module signing key"
	expect_eq "scenicctl $(</sys/module/scenic/version)" "$(scenicctl --version)"
}

carries_ping() {
	rdma system set netns exclusive
	ip netns add peer
	rdma dev set "$(ls $FAR/infiniband)" netns peer
	ip link set "$(ls $FAR/net)" netns peer name peer0
	ip -n peer address add 192.0.2.2/24 dev peer0
	ip -n peer link set peer0 up
	ip address add 192.0.2.1/24 dev "$(ls $NEAR/net)"
	ip link set "$(ls $NEAR/net)" up
	ping -c 3 -w "$WAIT_SECONDS" 192.0.2.2
}

carries_rdma() {
	local write=(ib_write_bw --CPU-freq --size 65536 --iters 1000 --report_gbits)

	ip netns exec peer "${write[@]}" >/dev/null &
	wait_until listens $PERFTEST_PORT 'ip netns exec peer'
	"${write[@]}" 192.0.2.2 | tee "$SCRATCH/report"
	wait $!
	expect_match "$(<"$SCRATCH/report")" ' 65536 +1000 '
}

doctor_finds_no_error() {
	local check

	scenicctl list
	scenicctl doctor ${NEAR##*/} | tee "$SCRATCH/report" ||
		expect_eq $? 1 "the status, which is 1 for mere warnings"
	for check in driver provider verbs; do
		grep -qE "^ *ok +$check " "$SCRATCH/report" || fail "the check '$check' has a finding"
	done
}

coyote_on_request() {
	[[ ! -e /sys/module/scenic_coyote ]] || fail "the module has loaded unasked"
	scenicctl bind $COYOTE --layout fork --allow-unsafe-dma
	expect_eq "$(driver_of $DEVICES/$COYOTE)" scenic_coyote_fork
	udevadm settle
	ip link set "$(ls $DEVICES/$COYOTE/net)" up
}

opennic_on_request() {
	[[ ! -e /sys/module/scenic_opennic ]] || fail "the module has loaded unasked"
	scenicctl bind $OPENNIC --soft-roce
	expect_eq "$(driver_of $DEVICES/$OPENNIC)" scenic_opennic
	expect_match "$(rdma link)" "netdev $(ls $DEVICES/$OPENNIC/net)"
}

# next_boot.sh goes on from here.
saves_bindings() {
	scenicctl bind $COYOTE --persist --allow-unsafe-dma --mac 02:00:00:00:03:00
	scenicctl bind $OPENNIC --persist
	cat $DEVICES/$OPENNIC/net/*/address >/srv/opennic-mac
	scenicctl bind $CHANGING --persist
}

add_case "the module loads by itself" loads_by_itself
add_case "ping" carries_ping
add_case "ib_write_bw" carries_rdma
add_case "scenicctl doctor" doctor_finds_no_error
add_case "the Coyote driver binds when it is asked to" coyote_on_request
add_case "so does the OpenNIC driver, with Soft-RoCE" opennic_on_request
add_case "the bindings are saved" saves_bindings
exec >/dev/ttyS1 2>&1
(run_cases) && echo "all passed"
