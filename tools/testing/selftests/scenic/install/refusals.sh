#!/bin/bash
# SPDX-License-Identifier: MIT
# A kernel that DKMS cannot build for gets one sentence on what to install.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=../../../../../scripts/buildroot/versions.sh
. scripts/buildroot/versions.sh

# likeness COMMAND...: copies what matters of Debian's headers, and has the command spoil it.
likeness() {
	(cd "/lib/modules/$KERNEL_RELEASE/build" &&
		cp --parents .config Module.symvers include/generated/package.h "$SCRATCH")
	(cd "$SCRATCH" && "$@")
}

check() {
	scripts/dkms/check "${release:-$KERNEL_RELEASE}" "$SCRATCH" 2>&1
}

accepts() {
	likeness "$@"
	check
	expect_eq "$(check)" ""
}

# refuses REGEX COMMAND...
refuses() {
	likeness "${@:2}"
	expect_refusal "^scenic: .*$1" check
	expect_eq "$(check | wc -l || true)" 1 lines
}

refuses_release() {
	release=$1 refuses "needs Linux [0-9. or]+: apt install .*linux-image" true
}

accepts_release() {
	release=$1 accepts own_kernel_with_metadata
}

own_kernel() {
	echo '#define LINUX_PACKAGE_ID ""' >include/generated/package.h
}

own_kernel_with_metadata() {
	own_kernel
	install -D /dev/null rust/libkernel.rmeta
}

other_rustc() {
	sed -i '/^CONFIG_RUSTC_VERSION_TEXT/s/=.*/="rustc 1.1.0 (0 2015-06-25)"/' .config
}

own_kernel_with_other_rustc() {
	own_kernel
	other_rustc
}

add_case "accepts Debian's kernel" accepts true
add_case "accepts any kernel that brings its metadata" accepts own_kernel_with_metadata
for series in "${SUPPORTED_SERIES[@]}"; do
	add_case "accepts Linux $series" accepts_release "$series.1+deb13-amd64"
done
add_case "an older series" refuses_release 6.12.0+deb13-amd64
add_case "a series that only begins alike" refuses_release "$(cut -d. -f1,2 <<<"$KERNEL_RELEASE")0.1"
add_case "no headers" refuses "apt install linux-headers-" rm .config
add_case "no Rust" refuses "without CONFIG_RUST.*apt install" sed -i /^CONFIG_RUST=/d .config
add_case "the wrong rustc" refuses "built it, 1.1.0, .*apt install .rustc" other_rustc
add_case "the wrong rustc for one's own kernel" refuses "install 'rustc 1.1.0" \
	own_kernel_with_other_rustc
add_case "the source of another version" refuses "apt install linux-source-.*=1-2$" \
	sed -i 's/Debian .*"/Debian 1-2"/' include/generated/package.h
add_case "one's own kernel without metadata" refuses "no Rust metadata" own_kernel
run_cases
