#!/bin/bash
# SPDX-License-Identifier: MIT
# The jobs of `make demo` all succeed, and no card touches memory that it was not given.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

demo() {
	local before

	before=$(model_dma_faults)
	scripts/guest/demo | tee "$SCRATCH/output"
	expect_match "$(<"$SCRATCH/output")" "hca_id: +scenic.*PORT_ACTIVE"
	expect_eq "$(grep -cE '5 of 5 answered|[1-9][0-9.]* Mbit/s|µs' "$SCRATCH/output")" 5 "jobs"
	expect_eq "$(model_dma_faults)" "$before" "DMA faults of the two cards"
}

model_dma_faults() {
	{ model-control card 0 status && model-control card 1 status; } | grep -o 'dma-faults=[0-9]*'
}

translated() {
	local type=/sys/bus/pci/devices/0000:01:00.0/iommu_group/type

	expect_eq "$(<"$type") $(peer cat "$type")" "DMA DMA" "the cards' IOMMU domains"
}

[[ ${1:-} != iommu ]] || add_case "both cards are behind a strict IOMMU" translated
add_case "the demo's jobs pass" demo
run_cases
