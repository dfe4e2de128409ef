#!/bin/bash
# SPDX-License-Identifier: MIT
# The KUnit suites in rust/, which run when their module is loaded.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

MODULE=${RIG_MODULE%/*}/kext_kunit.ko
SOURCES=$(dirname "$0")/../../../../../rust

loads() {
	modinfo -F depends "$MODULE" | tr , ' ' | xargs -r modprobe -a
	insmod "$MODULE"
}

# passes SUITE
passes() {
	local results=/sys/kernel/debug/kunit/$1/results

	cat "$results"
	expect_eq "$(tail -n 1 "$results")" "ok 1 $1" "the result"
}

add_case "the module loads" loads
# The names come from the source, so that a suite that was not built is a failure.
while read -r suite; do
	add_case "$suite" passes "$suite"
done < <(grep -rhoP '^#\[.*kunit_tests\(\K\w+' "$SOURCES" | sort)
add_case "the module unloads" rmmod kext_kunit
run_cases
