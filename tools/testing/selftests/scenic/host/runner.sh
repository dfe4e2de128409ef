#!/bin/bash
# SPDX-License-Identifier: MIT
# The test runner and lib.sh must never take a broken test for a good one.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

LIBRARY=$(realpath "$(dirname "$0")/../lib.sh")

run_listed() {
	python3 -m runner --manifest "$SCRATCH/tests.list" --logs "$SCRATCH/logs"
}

# totals PASSED FAILED SKIPPED SCRIPT: runs the script as a test, and a good test after it.
totals() {
	local status=0

	mkdir "$SCRATCH/host"
	printf '#!/bin/bash\n%s\n' "$4" >"$SCRATCH/host/subject"
	printf '#!/bin/bash\necho 1..1; echo ok 1 good\n' >"$SCRATCH/host/good"
	chmod +x "$SCRATCH"/host/*
	printf '%s\n' '[host]' 'quick 3 host/subject' 'quick 30 host/good' >"$SCRATCH/tests.list"
	run_listed >"$SCRATCH/output" || status=$?
	expect_eq "$(tail -n 1 "$SCRATCH/output")" "$(($1 + 1)) passed, $2 failed, $3 skipped"
	expect_eq "$status" $(($2 > 0)) "exit status"
}

bad_list() {
	printf '%s\n' "${@:2}" >"$SCRATCH/tests.list"
	expect_refusal "$1" run_listed
}

add_case "each kind of result is counted" totals 1 1 1 \
	'echo 1..3; echo ok 1 a; echo not ok 2 b; echo "ok 3 c # SKIP why"; exit 1'
add_case "nested results count once" totals 1 0 0 'echo 1..1; echo "  ok 1 in"; echo ok 1 out'
add_case "a skipped test is no pass" totals 0 0 1 'echo "1..0 # SKIP why"; exit 4'
add_case "too few results fail" totals 1 1 0 'echo 1..2; echo ok 1 a'
add_case "no plan fails" totals 1 1 0 'echo ok 1 a'
add_case "no cases fail" totals 0 1 0 'echo 1..0'
add_case "death after the last result fails" totals 1 1 0 'echo 1..1; echo ok 1 a; kill -SEGV $$'
add_case "a missed deadline fails" totals 1 1 0 'echo 1..1; echo ok 1 a; sleep 100'
add_case "a leftover process holds nothing up" totals 1 0 0 'sleep 100 & echo 1..1; echo ok 1 a'
add_case "a case stops at its first failure" totals 0 1 0 \
	". $LIBRARY; f() { false | cat; true; }; add_case f f; run_cases"
add_case "status 4 alone is no skip" totals 0 1 1 \
	". $LIBRARY; add_case f exit 4; add_case g skip why; run_cases"
add_case "a failed clean-up fails" totals 0 1 0 ". $LIBRARY; add_case f defer false; run_cases"
add_case "a missing program is named" bad_list "tests.list:2: there is no gone" "[host]" "full 1 gone"
add_case "a bad tier is named" bad_list "tests.list:2: expected quick" "[host]" "soon 1 tests.list"
run_cases
