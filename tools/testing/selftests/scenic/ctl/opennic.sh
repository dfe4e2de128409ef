#!/bin/bash
# SPDX-License-Identifier: MIT
# scenicctl with a two-port OpenNIC shell: from an unknown card to a tested interface with verbs.
# shellcheck source=../net/lib.sh
. "$(dirname "$0")/../net/lib.sh"

CARD=0000:01:00.0
SECOND=0000:01:00.1
CARD_DIR=/sys/bus/pci/devices/$CARD
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

# The card has a new address after each bind, which the peer must ask for.
bring_up() {
	rig-up
	peer ip neighbour flush all
}

start_without_driver() {
	start_unbound
	scenicctl unbind "$SECOND"
	rmmod scenic_opennic
}

# What an owner does: the command that probe prints must bring the card up.
first_contact() {
	local advice

	start_without_driver
	is_named opennic "which runs OpenNIC"
	expect_eq "$(scenicctl probe "$SECOND" --json | jq -c '[.design, .opennic.ports, .opennic.port]')" \
		'["opennic",2,1]'
	probe | tee "$SCRATCH/probe"
	advice=$(grep -o 'scenicctl bind.*' "$SCRATCH/probe")
	$advice
	scenicctl bind "$SECOND"
	expect_eq "$(scenicctl list --json | jq -r '.cards[] | .shell + " " + .driver' | uniq -c | xargs)" \
		"2 opennic scenic_opennic"
	bring_up
	pings
	expect_eq "$({ scenicctl doctor --json || true; } |
		jq -c '[.findings[] | select(.level == "unknown" or .level == "error")]')" "[]"
}

reconic() {
	start_without_driver
	scenicctl bind "$CARD" --persist
	scenicctl unbind "$CARD"
	defer model-control design opennic
	model-control design reconic
	is_named reconic "runs RecoNIC"
	expect_refusal "runs RecoNIC, whose" only_reads scenicctl bind "$CARD"
	expect_refusal "holds RecoNIC, but" only_reads scenicctl restore "$CARD"
	only_reads selftest 2
	expect_eq "$(tests_that failed)/$(tests_that passed)" Identity/

	# Where the card cannot be read from user space, the driver gives the reason.
	defer umount "$CARD_DIR/resource0"
	mount --bind /dev/null "$CARD_DIR/resource0"
	expect_refusal "scenic_opennic refused $CARD: .*RecoNIC" scenicctl restore "$CARD"
	expect_eq "$(override)" "(null)"
}

tests_an_unbound_card() {
	start_without_driver
	selftest 0
	expect_ge "$(jq '.tests | length' <<<"$report")" 8 "the number of tests"
	expect_eq "$(jq -c '[.shell, .carrier, .counters.errors, .counters.unread]' <<<"$report")" \
		'["opennic",true,{},null]'
	expect_eq "$(override)" "(null)"
	[[ ! -e $CARD_DIR/driver && ! -e /sys/module/scenic_opennic ]] || fail "the driver has stayed"
	expect_match "$(model-control status)" "bus-master=off"
	scenicctl selftest "$SECOND"
}

tests_a_card_in_use() {
	expect_refusal "is up.*--force" scenicctl selftest "$CARD"
	selftest 0 --force
	pings
}

# finds_fault TEST FAULT CURE
finds_fault() {
	start_unbound
	# shellcheck disable=SC2086 # the words of a request
	defer model-control $3
	# shellcheck disable=SC2086
	model-control $2
	selftest 2
	expect_match "$(tests_that failed)" "$1"
	expect_match "$(jq -r '.kernel_log[-1]' <<<"$report")" "$CARD"
	[[ ! -e $CARD_DIR/driver ]] || fail "the card has stayed bound"
}

add_case "list, doctor and probe only read, and bind takes both ports" first_contact
add_case "RecoNIC is named and refused, and never written to" reconic
add_case "selftest leaves an unbound card so" tests_an_unbound_card
add_case "selftest of an interface that is in use" tests_a_card_in_use
add_case "selftest without a link" finds_fault Link "link down" "link up"
add_case "selftest without interrupts" finds_fault Interrupts "drop-interrupts 1000000" \
	"drop-interrupts 0"
add_case "Soft-RoCE" soft_roce_works
add_case "a saved binding" binding_is_restored
add_case "the rig works afterwards" pings
run_cases
