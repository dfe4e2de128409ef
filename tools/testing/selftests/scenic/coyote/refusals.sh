#!/bin/bash
# SPDX-License-Identifier: MIT
# The cards that the Coyote driver does not take: each gets its cause, and no write.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

DRIVER=scenic_coyote_$RIG_LAYOUT
ISA_BRIDGE=0000:00:1f.0

# refused CAUSE REQUEST...: the model is made into a card that is refused.
refused() {
	unbind
	model-control reload "$RIG_LAYOUT"
	model-control "${@:2}"
	expect_refused "$DRIVER" "No such device" "$1"
}

no_override() {
	unbind
	echo >"$CARD_DIR/driver_override"
	echo "$CARD" >/sys/bus/pci/drivers_probe
	! is_bound || fail "a driver took the card unasked"
}

no_layout() {
	unbind
	expect_refused scenic_coyote "Invalid argument" "no register layout given"
}

wrong_layout() {
	unbind
	model-control reload upstream
	expect_refused scenic_coyote_fork "No such device" "counts its streams"
}

other_id() {
	defer eval "echo >/sys/bus/pci/devices/$ISA_BRIDGE/driver_override"
	mark_log
	expect_refusal "No such device" bind_as "$DRIVER" "$ISA_BRIDGE"
	expect_match "$(log_since_mark)" "its id is 8086:2918, not 10ee:903f"
}

# Only a connected vFPGA can be read, so this refusal alone comes after a write.
other_scu() {
	unbind
	model-control reload "$RIG_LAYOUT"
	model-control forge 4 0x120020 512
	mark_log
	expect_refusal "No such device" bind_as "$DRIVER"
	expect_match "$(log_since_mark)" "vFPGA 0 has ring index 0x200"
}

dead_card() {
	unbind
	defer eval 'echo 1 >/sys/bus/pci/rescan'
	defer eval "echo 1 >$CARD_DIR/remove"
	defer model-control dead off
	model-control dead on
	expect_refused "$DRIVER" "No such device" "does not answer"
}

back_to_work() {
	restore_rig
	pings
}

add_case "no driver_override" no_override
add_case "no layout" no_layout
add_case "the layout that would isolate a vFPGA" wrong_layout
add_case "another PCI id" other_id
add_case "another design with the same id" refused "no XDMA engine" design foreign
add_case "another design on XDMA" refused "not a Coyote shell: vFPGA count" design xdma
add_case "a hung shell" refused "the card is dead" design hung
add_case "the narrow command block" refused EN_AVX=0 reload "$RIG_LAYOUT" narrow
add_case "no host streams" refused EN_STRM forge 4 0x20 0
add_case "a TLB that is too small" refused "16 sets and 4 ways" forge 4 0x18 0x54c2944b
add_case "another SCU in vFPGA 0" other_scu
add_case "a dead card" dead_card
add_case "a good card is taken afterwards" back_to_work
run_cases
