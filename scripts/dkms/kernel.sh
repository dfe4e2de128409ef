# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# What is known about one installed kernel. Sourced with the arguments [RELEASE [HEADERS]].

# shellcheck source=../buildroot/versions.sh
. "${BASH_SOURCE[0]%/*}/../buildroot/versions.sh"

# Debian's compiler builds Debian's kernels, so it goes before any of rustup's.
PATH=/usr/bin:$PATH
RUSTC=${RUSTC:-rustc}
RELEASE=${1:-$(uname -r)}
HEADERS=${2:-/lib/modules/$RELEASE/build}
KERNEL_SERIES=$(series_of "$RELEASE") || true
SOURCE_PACKAGE=linux-source-$KERNEL_SERIES
METADATA_CACHE=${SCENIC_METADATA_CACHE:-/var/cache/scenic-dkms}
PREPARED=$METADATA_CACHE/$RELEASE

config() {
	sed -n "s/^CONFIG_$1=//p" "$HEADERS/.config" | tr -d '"'
}

installed_version() {
	dpkg-query --show --showformat '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null |
		awk '$1 != "not-installed" && $1 != "config-files" { print $2 }'
}

# Prints the version of the Debian source package that the kernel came from, if it did.
debian_version() {
	sed -n 's/.*LINUX_PACKAGE_ID " Debian \(.*\)"/\1/p' "$HEADERS/include/generated/package.h" \
		2>/dev/null || true
}

ships_metadata() {
	[[ -e $HEADERS/rust/libkernel.rmeta ]]
}

# Debian updates some kernels without giving them a new release.
fingerprint() {
	cat "$HEADERS"/{.config,Module.symvers,include/generated/package.h} | sha256sum
}

is_prepared() {
	[[ -e $PREPARED/fingerprint && $(<"$PREPARED/fingerprint") == "$(fingerprint)" ]]
}
