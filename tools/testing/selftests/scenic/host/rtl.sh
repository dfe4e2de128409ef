#!/bin/bash
# SPDX-License-Identifier: MIT
# The RTL under Verilator: its own tests, and those of the model that fit the core profile, with the
# RTL on either side. With `all`, more seeds and random timings follow.
#
# It needs `make -f scripts/build.mk rtl-plain`. $SCENIC_RTL adds settings for every simulation.
set -o pipefail

mapfile -t MODEL_TESTS < <(grep -v '^#' qemu/rtl/tests/model.list)
status=0

# run PROGRAM [VARIABLE=VALUE...] -- [ARGUMENT...]: the label says how to run a test again.
run() {
	local program=$1 settings=()

	shift
	while [[ $1 != -- ]]; do
		settings+=("$1")
		shift
	done
	echo "label:${settings[*]:+ (${settings[*]})}"
	# Naming both packages every time builds their dependencies only once.
	env "${settings[@]}" cargo test -p scenic-rtl -p scenic-card --test "$program" "$@" || status=1
}

# run_listed VARIABLE=VALUE...
run_listed() {
	echo "expect: ${#MODEL_TESTS[@]}"
	run card "$@" -- --exact "${MODEL_TESTS[@]}"
}

# random SEED: prints the setting for that seed's timing.
random() {
	echo "SCENIC_RTL=random=$1${SCENIC_RTL:+,$SCENIC_RTL}"
}

run_quick() {
	run rtl --
	run_listed SCENIC_CARDS=rtl,core
	run_listed SCENIC_CARDS=core,rtl
}

run_more() {
	run_listed SCENIC_CARDS=core,core
	run rtl SCENIC_SEEDS=2-7 -- differential::
	run_listed SCENIC_CARDS=rtl,rtl
	run_listed SCENIC_CARDS=rtl,rtl "$(random 1)"
	run card SCENIC_CARDS=rtl,core SCENIC_SEEDS=4-11 "$(random 2)" -- garbage:: mixed_traffic
	run card SCENIC_CARDS=core,rtl SCENIC_SEEDS=4-11 "$(random 3)" -- garbage:: mixed_traffic
}

if [[ $* != "" && $* != all ]]; then
	echo "usage: $0 [all]" >&2
	exit 2
fi
{
	run_quick
	[[ -z $* ]] || run_more
	exit $status
} 2>&1 | awk -f "$(dirname "$0")/libtest.awk"
