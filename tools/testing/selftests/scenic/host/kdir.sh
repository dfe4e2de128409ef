#!/bin/bash
# SPDX-License-Identifier: MIT
# `make module KDIR=` builds for another tree, or says in a sentence why it cannot.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

builds() {
	rm -f build/module-kdir/scenic.ko
	make -s module KDIR="$KERNEL_DIR/kobj"
	expect_match "$(modinfo -F vermagic build/module-kdir/scenic.ko)" "^${KERNEL_RELEASE/+/.} "
}

# refuses REGEX COMMAND...: after the command has spoilt a likeness of a good tree.
refuses() {
	(cd "$KERNEL_DIR/kobj" && cp --parents .config rust/libkernel.rmeta \
		include/config/kernel.release "$SCRATCH")
	(cd "$SCRATCH" && "${@:2}")
	expect_refusal "$1" make module KDIR="$SCRATCH"
}

add_case "builds for a prepared tree" builds
add_case "refuses what is no tree" refuses "has no .config" rm .config
add_case "refuses a kernel without Rust" refuses "without CONFIG_RUST" \
	sed -i /^CONFIG_RUST=/d .config
add_case "refuses bare headers" refuses "no Rust metadata" rm rust/libkernel.rmeta
add_case "refuses another series" refuses "is Linux 6.1.0" \
	sed -i s/.*/6.1.0/ include/config/kernel.release
add_case "names the compiler that it lacks" refuses "needs 'rustc 1.1'" \
	sed -i '/^CONFIG_RUSTC_VERSION_TEXT/s/=.*/="rustc 1.1"/' .config
run_cases
