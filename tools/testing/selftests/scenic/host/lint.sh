#!/bin/bash
# SPDX-License-Identifier: MIT
# Formatting and lints, for every language in the project.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

build() {
	make -s -f scripts/build.mk "$@"
}

# sources [EXPRESSION...]: runs find over the project's own files.
sources() {
	find . \( -path ./build -o -path ./target -o -name '.git' -o -name '*_cache' \
		-o -name __pycache__ \) -prune -o -type f "$@"
}

shell_scripts() {
	sources -exec awk 'FNR <= 3 && /^#!\/bin\/(ba)?sh|^# shellcheck shell=/ { print FILENAME }' {} + |
		xargs shellcheck
}

c_warnings() {
	build guest-tools bench-tools
	make -s -C tools/testing/selftests/scenic OUTPUT="$PWD/build/selftests-lint" \
		EXTRA_CFLAGS=-Werror
}

# rustc has no warning for this, and a kernel's stack has only 16 KiB.
stack_frames() {
	local limit=4096 large

	build module
	large=$(objdump -dC --no-show-raw-insn build/module/*.ko | perl -ne '
		($name, $size) = ($1, 0) if /^[0-9a-f]+ <(.*)>:$/;
		print "$name\n" if /sub +\$0x(\w{1,6}),%rsp/ && ($size += hex $1) > '"$limit")
	[[ -z $large ]] || fail "these take more than $limit bytes of stack: $large"
}

# Only one series is built here. These are the usual ways to break the build for an older one.
older_series() {
	local codes file others=(--include='*.rs' --exclude-dir=series --exclude=series.rs rust drivers)

	! grep -rnE 'cfg.*linux_[0-9]' "${others[@]}" || fail "only rust/series/ may know the series"
	codes=$(grep -oE '\bE[A-Z]+\b' rust/error.rs | paste -sd '|')
	grep -rlE "^[^/]*\b($codes)\b" "${others[@]}" --exclude=error.rs | while read -r file; do
		grep -qE "error::\{?($codes)\b" "$file" ||
			fail "$file must take its codes from kext::error"
	done
	! grep -rlzP 'use kernel::[^;]*(SpinLockIrq|new_spinlock_irq)' "${others[@]}" ||
		fail "these must take SpinLockIrq from kext::sync"
}

licence_lines() {
	local bare

	bare=$(sources ! -name Cargo.lock ! -path './LICENSES/*' ! -path './debian/*' ! -name COPYING \
		-exec grep -L SPDX-License-Identifier: {} + || true)
	[[ -z $bare ]] || fail "these have no SPDX line: $bare"
}

add_case "rustfmt and ruff format" build format CHECK=--check
add_case "clippy on user space" cargo clippy --quiet --workspace --all-targets -- -D warnings
add_case "clippy on the RTL's tests" cargo clippy --quiet --workspace --test rtl -- -D warnings
add_case "clippy on the fuzz targets" cargo clippy --quiet --manifest-path tools/fuzz/Cargo.toml \
	--no-default-features -- -D warnings
add_case "clippy on the module" build module-clippy
add_case "what older series of Linux lack" older_series
add_case "stack frames in the module" stack_frames
add_case "ruff" ruff check
add_case "mypy" mypy --strict --cache-dir build/mypy scripts tools/python/scenic tools/examples/python
add_case "shellcheck" shell_scripts
add_case "warnings in C" c_warnings
add_case "Verilator's lints" build rtl-lint
add_case "the manual" build docs
add_case "licence lines" licence_lines
run_cases
