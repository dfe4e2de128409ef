#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: soak.sh MINUTES [SEED]
#
# Traffic, with changes, faults, resets and unbinds at random. Memory must stay flat.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

MINUTES=$1
SEED=${2:-1}
CHANGES_IN_A_ROUND=6
# Caches fill during these.
WARM_ROUNDS=2
ALLOWED_GROWTH_KIB=1024

# pick WORD...: sets $picked. A subshell would not advance the random numbers.
pick() {
	shift $((RANDOM % $#))
	picked=$1
}

change_something() {
	case $((RANDOM % 7)) in
	0) pick 1 2 3 8 && ethtool -L eth0 combined "$picked" ;;
	1) pick 64 256 1024 && ethtool -G eth0 rx "$picked" tx "$picked" ;;
	2) pick 1400 1500 9000 && ip link set eth0 mtu "$picked" ;;
	3) pick on off && ethtool -K eth0 tso "$picked" rx-gro-hw "$picked" >/dev/null ;;
	4) pick 0 0.01 && model-control loss "$picked" ;;
	5) model-control link down && model-control link up ;;
	6) ip link set eth0 down && rig-up ;;
	esac
}

# The ending comes by turns, so that every length of run has each kind.
run_round() {
	local endings=(reset_function rebind hang_a_command) ending change

	ending=${endings[$1 % ${#endings[@]}]}
	start_load
	for ((change = 0; change < CHANGES_IN_A_ROUND; change++)); do
		change_something
	done
	model-control loss 0
	mark_log
	"$ending"
	[[ $ending == rebind ]] || wait_until was_restarted
	stop_load
	rig-up
	expect_recovery
	expect_intact_disk "$ending"
}

# Prints the kernel's memory in KiB, with the driver unbound: live slab objects and vmalloc areas.
# Dropping the caches also empties KASAN's quarantine.
kernel_memory() {
	local cache

	unbind
	echo 3 >/proc/sys/vm/drop_caches
	for cache in /sys/kernel/slab/*; do
		echo 1 >"$cache/shrink" || true
	done 2>/dev/null
	awk 'FILENAME ~ /slab/ && FNR > 2 && $1 !~ /^(kmemleak|debug_objects)/ { kib += $2 * $4 / 1024 }
		$1 == "VmallocUsed:" { kib += $2 }
		END { printf "%d\n", kib }' /proc/slabinfo /proc/meminfo
	restore_rig
}

soak() {
	local end=$((SECONDS + 60 * MINUTES)) round strays first last

	strays=$(model_status dma-faults)
	for ((round = 1; round <= WARM_ROUNDS + 1 || SECONDS < end; round++)); do
		_run_case "defer restore_rig; RANDOM=$((SEED * 1000 + round)); run_round $round"
		last=$(kernel_memory)
		((round != WARM_ROUNDS)) || first=$last
		echo "round $round: $last KiB"
	done
	((last - first <= ALLOWED_GROWTH_KIB)) || fail "memory grew from $first to $last KiB"
	expect_eq "$(model_status dma-faults)" "$strays" "stray DMA"
}

add_case "a soak of $MINUTES minutes, seed $SEED" soak
add_leak_case
run_cases
