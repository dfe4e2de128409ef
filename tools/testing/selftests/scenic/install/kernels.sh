#!/bin/bash
# SPDX-License-Identifier: MIT
# The DKMS package while Debian's real kernels and compilers come and go, without a guest. Each case
# starts from where the one before it ended.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

KERNEL_SERIES=$(series_of "$KERNEL_RELEASE")
SOURCE=linux-source-$KERNEL_SERIES

# Runs apt-get, which must succeed, and leaves what we told the user in $said. DKMS runs for a
# kernel's image and again for its headers, so a sentence may come twice.
apt_get() {
	in_system apt-get --allow-downgrades "$@" 2>&1 | tee "$SCRATCH/apt"
	said=$(grep -o 'scenic: .*' "$SCRATCH/apt" | uniq || true)
}

# expect_advice REGEX: there was one sentence, and it matches.
expect_advice() {
	expect_match "$said" "$1"
	expect_eq "$(wc -l <<<"$said")" 1 "sentences"
}

follow_advice() {
	in_system bash -c "apt-get --allow-downgrades install ${said##*apt install }"
}

has_modules() {
	local module

	for module in scenic scenic_coyote scenic_opennic; do
		expect_match "$(in_system modinfo -k "$1" -F vermagic "$module")" "^${1/+/.} "
	done
}

has_no_modules() {
	[[ ! -e $ROOT/lib/modules/$1/updates ]] || fail "Linux $1 has modules"
}

# Sets $other to another kernel of the series whose source the mirror still has.
find_other_kernel() {
	local version

	for version in $(in_system apt-cache madison "$SOURCE" | awk '/Packages$/ { print $3 }'); do
		other=${version%%-*}+${KERNEL_RELEASE#*+}
		[[ $other == "$KERNEL_RELEASE" ]] || return 0
	done
	skip "the mirror has only one Linux $KERNEL_SERIES"
}

wrong_rustc() {
	copy_packages
	apt_get update
	apt_get install -t "$BACKPORTS" rustc rustfmt rust-src
	apt_get install "/srv/$(basename build/deb/scenic-dkms_*.deb)"
	expect_advice "needs the rustc that built it"
	has_no_modules "$KERNEL_RELEASE"
	follow_advice
	has_modules "$KERNEL_RELEASE"
}

another_series() {
	apt_get install "linux-headers-amd64/$DEBIAN_SUITE"
	expect_advice "needs Linux $(supported_series): apt install"
	# apt never removes a recent kernel by itself.
	[[ $said =~ Linux\ ([^ ]+) ]]
	apt_get purge --autoremove linux-{headers,image}-"${BASH_REMATCH[1]}"
}

kernel_update() {
	find_other_kernel
	apt_get install linux-{headers,modules}-"$other"
	expect_advice "needs its own source"
	has_no_modules "$other"
	follow_advice
	has_modules "$other"
}

# By now the first kernel's source is gone.
package_upgrade() {
	local before

	before=$(stat -c %y "$ROOT"/var/cache/scenic-dkms/*/rust/libkernel.rmeta)
	apt_get install --reinstall "/srv/$(basename build/deb/scenic-dkms_*.deb)"
	expect_eq "$said" ""
	has_modules "$KERNEL_RELEASE"
	expect_eq "$(stat -c %y "$ROOT"/var/cache/scenic-dkms/*/rust/libkernel.rmeta)" "$before"
}

packages_and_source_do_not_mix() {
	cp -a Makefile Cargo.toml scripts "$ROOT/root"
	expect_refusal "apt purge scenic-dkms" in_system make uninstall
	has_modules "$KERNEL_RELEASE"
}

removal() {
	apt_get purge scenic-dkms
	expect_eq "$(cd "$ROOT" && find etc usr var -name '*scenic*' ! -path 'etc/apt/*' \
		! -path 'var/cache/apt/*')" "" "what is left"
}

new_system kernels
add_case "the wrong rustc gets a sentence, and following it builds the modules" wrong_rustc
add_case "another series gets a sentence, and installs all the same" another_series
add_case "a new kernel gets its modules once its source is there" kernel_update
add_case "an upgrade builds from the cached metadata" package_upgrade
add_case "make uninstall leaves the package's files alone" packages_and_source_do_not_mix
add_case "removal takes the modules of every kernel" removal
run_cases
