#!/bin/bash
# SPDX-License-Identifier: MIT
# The cards that the OpenNIC driver does not take: each gets its cause, and no write.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

# refused CAUSE REQUEST...: the model is made into a card that is refused.
refused() {
	unbind
	model-control reload "$RIG_MAX_FRAME"
	model-control "${@:2}"
	expect_refused scenic_opennic "No such device" "$1"
}

no_override() {
	unbind
	echo >"$CARD_DIR/driver_override"
	echo "$CARD" >/sys/bus/pci/drivers_probe
	! is_bound || fail "a driver took the card unasked"
}

other_id() {
	local isa_bridge=0000:00:1f.0

	defer eval "echo >/sys/bus/pci/devices/$isa_bridge/driver_override"
	mark_log
	expect_refusal "No such device" bind_as scenic_opennic "$isa_bridge"
	expect_match "$(log_since_mark)" "its id is 8086:2918"
}

back_to_work() {
	restore_rig
	pings
}

add_case "no driver_override" no_override
add_case "another PCI id" other_id
add_case "RecoNIC" refused "this is RecoNIC" design reconic
add_case "another DMA core" refused "not QDMA's id" forge 0 0 0x1fc00006
add_case "another design on QDMA" refused "BAR 2 is not the shell" forge 2 0x8024 0
add_case "QDMA 3" refused "not 4.0 or 5.0" forge 0 0x134 0
add_case "too few queues" refused "has 4 queues" forge 0 0x120 4
add_case "a good card is taken afterwards" back_to_work
run_cases
