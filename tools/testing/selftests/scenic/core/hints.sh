#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: hints.sh dca|tph
#
# Cache hints, judged by the tags on the card's DMA writes. The modules and the ACPI table in
# platform/ stand in for the chipset and the firmware. TPH needs the debug kernel and that table.

# shellcheck source=tools/testing/selftests/scenic/core/lib.sh
. "$(dirname "$0")/lib.sh"

MODULES=$(dirname "$RIG_MODULE")-platform
declare -A FIRST_TAG=([dca]=0x40 [tph]=0x80)

switch_hints() { devlink dev param set pci/"$CARD" name cache_hints value "$1" cmode runtime; }

load() {
	insmod "$MODULES/$1.ko"
	defer unload "$1"
}

unload() { [[ ! -d /sys/module/$1 ]] || rmmod "$1"; }

provide() {
	case $1 in
	dca) load dca_provider ;;
	tph)
		# The driver looks for TPH at probe.
		defer rebind
		load tph_completer
		rebind
		;;
	esac
}

move_vectors() {
	local irq

	for irq in $(card_irqs); do
		defer sh -c "cat /proc/irq/$irq/affinity_hint >/proc/irq/$irq/smp_affinity"
		echo "$1" >"/proc/irq/$irq/smp_affinity_list"
	done
}

# tags_under COMMAND...: prints the tags that the card's writes carry while the command runs.
tags_under() {
	model-control hints clear
	"$@"
	model-control hints | { grep -oP 'tag-\K[0-9]+' || true; } | xargs
}

pings_carry() { [[ $(tags_under pings) == "$1" ]]; }

expect_hints() {
	local mode=$1 cpu=$2

	wait_until pings_carry $((FIRST_TAG[$mode] + cpu))
	expect_eq "$(diagnosis .cache_hints)" "$mode" mode
}

expect_no_hints() {
	expect_eq "$(tags_under pings)" "" tags
	expect_eq "$(diagnosis .cache_hints)" none mode
}

follows_affinity() {
	local cpu

	provide "$1"
	for cpu in 1 0; do
		move_vectors "$cpu"
		expect_hints "$1" "$cpu"
	done
}

rdma_carries() { [[ $(tags_under rdma_works) == "$1" ]]; }

reaches_new_queues() {
	provide "$1"
	move_vectors 1
	expect_hints "$1" 1
	# Without interrupt remapping, a vector moves only at its next interrupt.
	wait_until rdma_carries $((FIRST_TAG[$1] + 1))
	mark_log
	inject_bus_error
	wait_until was_restarted
	expect_hints "$1" 1
	reset_function
	expect_hints "$1" 1
}

set_online() { echo "$2" >"/sys/devices/system/cpu/cpu$1/online"; }

# Whether the driver names, and has tagged, the CPU that each vector runs on.
tags_are_effective() {
	local vectors irq cpu tag

	vectors=$(diagnosis '.vectors[] | "\(.irq) \(.cpu) \(.tag)"')
	while read -r irq cpu tag; do
		[[ $cpu == "$(<"/proc/irq/$irq/effective_affinity_list")" ]] || return
		((tag == FIRST_TAG[$1] + cpu)) || return
	done <<<"$vectors"
}

# The kernel tells a driver nothing when it moves a vector within its affinity.
follows_processors() {
	local last=$(($(nproc) - 1)) cpu

	provide "$1"
	wait_until tags_are_effective "$1"
	move_vectors "$last"
	expect_hints "$1" "$last"
	move_vectors "0-$last"
	pings
	wait_until tags_are_effective "$1"
	for cpu in $(seq "$last"); do
		defer set_online "$cpu" 1
		set_online "$cpu" 0
		wait_until tags_are_effective "$1"
	done
	for cpu in $(seq "$last"); do
		set_online "$cpu" 1
	done
	wait_until tags_are_effective "$1"
	expect_hints "$1" 0
}

can_be_switched_off() {
	provide "$1"
	move_vectors 1
	defer switch_hints true
	switch_hints false
	expect_no_hints
	switch_hints true
	expect_hints "$1" 1
}

provider_comes_and_goes() {
	local round

	move_vectors 0
	for round in 1 2; do
		echo "round $round"
		expect_no_hints
		provide dca
		expect_hints dca 0
		unload dca_provider
	done
	expect_no_hints
}

found_at_probe() {
	provide "$1"
	unbind
	expect_match "$(model-control hints)" tph=off "the TPH requester"
	restore_rig
	move_vectors 1
	expect_hints "$1" 1
}

tph_comes_first() {
	provide dca
	provide tph
	move_vectors 1
	expect_hints tph 1
}

add_case "no hints without the platform's support" expect_no_hints
add_case "$1 tags follow the interrupts' affinity" follows_affinity "$1"
add_case "$1 tags follow processors that come and go" follows_processors "$1"
add_case "$1 tags reach new queues, and survive resets" reaches_new_queues "$1"
add_case "$1 can be switched off" can_be_switched_off "$1"
add_case "$1 is found at probe" found_at_probe "$1"
case $1 in
dca) add_case "a provider may come and go" provider_comes_and_goes ;;
tph) add_case "tph is preferred to dca" tph_comes_first ;;
esac
run_cases
