#!/bin/bash
# SPDX-License-Identifier: MIT
# Each fuzz target links with libFuzzer and runs. lint.sh only compiles them, which takes less time.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

# runs SOURCE: builds that target, and gives it no bytes and then its own source as arbitrary ones.
runs() {
	local target

	target=$(basename "$1" .rs)
	CXX=clang++ cargo run --quiet --locked --manifest-path tools/fuzz/Cargo.toml --bin "$target" -- \
		-artifact_prefix="build/fuzz-$target-" "$EMPTY" "$1"
}

EMPTY=build/fuzz-empty
: >$EMPTY
for source in tools/fuzz/fuzz_targets/*.rs; do
	add_case "the fuzz target $(basename "$source" .rs)" runs "$source"
done
run_cases
