#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: power.sh [OPTION_OF_SCRIPTS_VM...]
#
# Shutdown, kexec, suspend and resume. A guest whose root is on virtiofs cannot suspend, so this one
# changes by kexec, under traffic, to a system in memory. That runs power-init and reports back.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

HERE=$(dirname "$0")
OUTPUT=build/test/power.log
OPTIONS=("$@")

run_guest() {
	mkdir -p "$(dirname "$OUTPUT")"
	scripts/vm --rig solo --iommu --timeout 900 "${OPTIONS[@]}" "$HERE/power-kexec" >"$OUTPUT"
}

reported() {
	grep -qx "$1" "$OUTPUT" || fail "the guest reported only: $(<"$OUTPUT")"
}

add_case "the guest ends cleanly" run_guest
add_case "shutdown stops the card's DMA" reported "quiet after kexec"
add_case "the next kernel drives the card" reported "service after kexec"
add_case "service returns after suspend, with the settings" reported "service after resume"
add_case "no DMA strayed" reported "no stray DMA"
run_cases
