#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: coyote.sh [options]
#
# scenicctl with the Coyote shell: from an unknown card to a network interface, and back. With
# "options", it tests selftest and the options of bind instead. The guest has no IOMMU.
# shellcheck source=../coyote/lib.sh
. "$(dirname "$0")/../coyote/lib.sh"
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

UNSAFE=--allow-unsafe-dma
PARAMETER=/sys/module/scenic_coyote/parameters/allow_unsafe_dma
OPTIONS=(--layout "$RIG_LAYOUT" "$UNSAFE")

fresh_card() {
	scenicctl unbind "$CARD"
	model-control reload "$@"
}

# What an owner does: the command that probe prints must bring the card up.
bring_up_layout() {
	local advice

	fresh_card "$1"
	rmmod scenic_coyote
	probe | tee "$SCRATCH/probe"
	advice=$(grep -o 'scenicctl bind.*' "$SCRATCH/probe")
	expect_eq "$advice" "scenicctl bind $CARD --layout $1"
	$advice "$UNSAFE"
	expect_eq "$(override)" "scenic_coyote_$1"
	expect_eq "$(scenicctl list --json | jq -c '.cards[] | [.shell, .layout, .rdma]')" \
		"[\"coyote\",\"$1\",null]"
	bring_up
	pings
}

doctor_knows_it() {
	local report

	report=$(scenicctl doctor --json) || expect_eq $? 1 "the status without an IOMMU"
	expect_eq "$(jq -c '[.findings[] | select(.level != "ok").check] - ["iommu", "soft-roce"]' \
		<<<"$report")" "[]"
}

registers() {
	scenicctl poke "$CARD" 1 0x18 0x0102030405060708
	expect_eq "$(od -An -tx8 -j 24 -N 8 "$CARD_DIR/scu1")" " 0102030405060708"
	expect_eq "$(scenicctl peek "$CARD" 1 24)" "0x0018: 0x0102030405060708"
	expect_refusal "no vFPGA 2" scenicctl peek "$CARD" 2 0
}

bound_card() {
	expect_refusal "unbind it first" scenicctl probe "$CARD"
	scenicctl unbind "$CARD"
	expect_no_dma
	expect_eq "$(override)" "(null)"
	expect_eq "$(probe --json | jq -c .xdma)" '{"engines":6,"running":0}'
}

wrong_layout() {
	fresh_card upstream
	expect_refusal "give --layout" scenicctl bind "$CARD"
	expect_refusal "refused $CARD: the shell counts its streams" \
		scenicctl bind "$CARD" --layout fork "$UNSAFE"
	expect_eq "$(override)" "(null)"
	fresh_card fork
	expect_match "$(scenicctl bind "$CARD" --layout upstream "$UNSAFE" 2>&1)" \
		"warns: .*suggests the fork layout"
}

# has_problem PROBLEM REQUEST...: probe finds it, and the driver agrees.
has_problem() {
	local report status=0

	fresh_card "$RIG_LAYOUT"
	model-control "${@:2}"
	report=$(probe --json) || status=$?
	expect_eq "$status" 2 "probe's status"
	expect_match "$(jq -r .problem.message <<<"$report")" "$1"
	expect_refusal "refused $CARD: " scenicctl bind "$CARD" "${OPTIONS[@]}"
}

back_to_work() {
	restore_rig
	pings
}

only_reads_to_name_it() {
	start_unbound
	is_named coyote "which runs Coyote"
	expect_match "$(<"$SCRATCH/doctor")" "WARNING +iommu"
}

# The rig may have set the parameter for its own binds.
forbid_unsafe_dma() {
	defer eval "echo $(<"$PARAMETER") >$PARAMETER"
	echo N >"$PARAMETER"
}

unsafe_dma_is_for_one_bind() {
	start_unbound
	forbid_unsafe_dma
	expect_match "$(scenicctl bind "$CARD" "${OPTIONS[@]}" 2>&1)" "warns: allow_unsafe_dma"
	expect_eq "$(<"$PARAMETER")" N
	ip link set "$(netdev)" up
	scenicctl unbind "$CARD"
	expect_refusal "refused $CARD: no translating IOMMU.*doctor.*$UNSAFE" \
		scenicctl bind "$CARD" --layout "$RIG_LAYOUT"
}

selftest_says_what_it_cannot_test() {
	expect_refusal "is up.*--force" scenicctl selftest "$CARD"
	start_unbound
	forbid_unsafe_dma
	selftest 1 "${OPTIONS[@]}"
	expect_match "$(tests_that passed)" "^Identity, Driver, Interface, registers"
	expect_eq "$(tests_that untested)" "Reset, Link, Loopback, Interrupts"
	expect_eq "$(override)" "(null)"
	expect_no_dma
	selftest 2 --layout "$RIG_LAYOUT"
	expect_eq "$(tests_that failed)" Driver
	expect_match "$(jq -r '.kernel_log[-1]' <<<"$report")" "no translating IOMMU"
}

if [[ ${1:-} == options ]]; then
	add_case "list and doctor only read" only_reads_to_name_it
	add_case "unsafe DMA is allowed for one bind" unsafe_dma_is_for_one_bind
	add_case "selftest" selftest_says_what_it_cannot_test
	add_case "Soft-RoCE" soft_roce_works "${OPTIONS[@]}"
	add_case "a saved binding" binding_is_restored "${OPTIONS[@]}"
	add_case "the rig works afterwards" pings
	run_cases
fi

add_case "probe and bind a shell of the upstream layout" bring_up_layout upstream
add_case "probe and bind a shell of the fork's layout" bring_up_layout fork
add_case "doctor" doctor_knows_it
add_case "peek and poke" registers
add_case "probe waits for unbind" bound_card
add_case "the wrong layout" wrong_layout
add_case "another design" has_problem "0 of the shell's 6 XDMA engines" design foreign
add_case "another design on XDMA" has_problem "no Coyote shell" design xdma
add_case "a hung shell" has_problem "all ones" design hung
add_case "the narrow command block" has_problem "wide command block" reload "$RIG_LAYOUT" narrow
add_case "a good card is taken afterwards" back_to_work
run_cases
