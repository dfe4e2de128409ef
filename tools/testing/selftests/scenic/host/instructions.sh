#!/bin/bash
# SPDX-License-Identifier: MIT
# The provider's data path stays within its budgets. Counts of instructions do not vary by machine.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

POST_BUDGET=100
COMPLETION_BUDGET=60

# stays_within OPERATION BUDGET
stays_within() {
	local count

	count=$(scripts/bench/programs/instructions "$1")
	echo "$count instructions"
	expect_match "$count" '^[1-9]' "the count"
	awk "BEGIN { exit !($count <= $2) }" || fail "that is over $2"
}

for operation in send write read; do
	add_case "posting a small $operation" stays_within $operation $POST_BUDGET
done
add_case "posting a small write on an idle queue" stays_within push $POST_BUDGET
add_case "polling a completion" stays_within poll $COMPLETION_BUDGET
run_cases
