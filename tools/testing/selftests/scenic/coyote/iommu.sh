#!/bin/bash
# SPDX-License-Identifier: MIT
# The Coyote driver wants a translating IOMMU, unless the owner insists.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

DRIVER=scenic_coyote_$RIG_LAYOUT
PARAMETER=/sys/module/scenic_coyote/parameters/allow_unsafe_dma
DOMAIN=$CARD_DIR/iommu_group/type

# load [PARAMETER]: an IOMMU, if there is one, passes the card's addresses through.
load() {
	defer bring_up
	defer rmmod scenic_coyote
	rmmod scenic_coyote
	echo >"$CARD_DIR/driver_override"
	if [[ -e $DOMAIN ]]; then
		defer eval "echo $(<"$DOMAIN") >$DOMAIN"
		defer unbind
		echo identity >"$DOMAIN"
	fi
	modprobe scenic_coyote "$@"
}

expect_taken() {
	mark_log
	bind_as "$DRIVER"
	expect_match "$(log_since_mark)" "nothing confines the card's DMA"
	bring_up
	pings
}

refused() {
	load
	expect_eq "$(<"$PARAMETER")" N "the parameter"
	expect_refused "$DRIVER" "No such device" "refused: no translating IOMMU.*allow_unsafe_dma=1"
}

allowed_at_load() {
	load allow_unsafe_dma=1
	expect_taken
}

allowed_later() {
	load
	expect_eq "$(stat -c %a "$PARAMETER")" 644 "the parameter's mode"
	expect_refusal "Invalid argument" eval "echo maybe >$PARAMETER"
	echo 1 >"$PARAMETER"
	expect_taken
	unbind
	echo 0 >"$PARAMETER"
	expect_refused "$DRIVER" "No such device" "no translating IOMMU"
}

translated() {
	defer bring_up
	rmmod scenic_coyote
	echo >"$CARD_DIR/driver_override"
	modprobe scenic_coyote
	mark_log
	bind_as "$DRIVER"
	[[ $(log_since_mark) != *"nothing confines"* ]] || fail "the driver warns all the same"
}

add_case "an unconfined card is refused, without a write" refused
add_case "the parameter allows it at load" allowed_at_load
add_case "the parameter can be set and cleared later" allowed_later
[[ ! -e $DOMAIN ]] || add_case "a translating IOMMU needs no parameter" translated
run_cases
