#!/bin/bash
# SPDX-License-Identifier: MIT
# The boot after that of guest.sh, which has saved three bindings. Runs in the guest of new_user.sh.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

DEVICES=/sys/bus/pci/devices
COYOTE=0000:03:00.0
OPENNIC=0000:04:00.0
CHANGED=0000:05:00.0
WAIT_SECONDS=180

unit() { systemctl show --value --property "$2" "scenicctl-restore@$1.service"; }
is_at_rest() { [[ $(unit "$1" Job) == "" && $(unit "$1" ActiveState) != activating ]]; }

# listed CARD COLUMN: prints part of the card's line in `scenicctl list`.
listed() { scenicctl list "$1" | awk -v column="$2" 'NR == 2 { print $column }'; }
mac_of() { cat "$DEVICES/$1"/net/*/address; }

settle() {
	udevadm settle
	wait_until is_at_rest "$1"
	journalctl --no-pager --boot --unit "scenicctl-restore@$1.service" | tee "$SCRATCH/journal"
}

coyote_returns() {
	settle $COYOTE
	expect_eq "$(listed $COYOTE 3) $(mac_of $COYOTE)" "scenic_coyote_fork 02:00:00:00:03:00"
}

opennic_returns() {
	settle $OPENNIC
	expect_eq "$(listed $OPENNIC 3) $(mac_of $OPENNIC)" "scenic_opennic $(</srv/opennic-mac)"
	expect_match "$(rdma link)" "netdev $(ls $DEVICES/$OPENNIC/net)"
}

another_design_is_left_alone() {
	settle $CHANGED
	expect_eq "$(unit $CHANGED ActiveState) $(listed $CHANGED 3)" "failed -"
	expect_match "$(<"$SCRATCH/journal")" "holds Coyote, but its saved binding is for OpenNIC"
}

unbinding_lasts_until_a_rescan() {
	scenicctl unbind $OPENNIC
	settle $OPENNIC
	expect_eq "$(listed $OPENNIC 3)" -
	echo 1 >$DEVICES/$OPENNIC/remove
	udevadm settle
	echo 1 >/sys/bus/pci/rescan
	wait_until test -e $DEVICES/$OPENNIC/driver
	opennic_returns
}

add_case "the Coyote card has its driver and its address" coyote_returns
add_case "so has the OpenNIC card, and Soft-RoCE" opennic_returns
add_case "a card with another design is left alone" another_design_is_left_alone
add_case "an unbound card stays so until it appears again" unbinding_lasts_until_a_rescan
exec >/dev/ttyS1 2>&1
(run_cases) && echo "all passed"
