#!/bin/bash
# SPDX-License-Identifier: MIT
# What `make deb` and `make install DESTDIR=` produce.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=../../../../../scripts/buildroot/versions.sh
. scripts/buildroot/versions.sh

# The packages' build has compiled the programs already.
export CARGO_TARGET_DIR=$PWD/build/deb/cargo

RULE=usr/lib/udev/rules.d/80-scenicctl.rules
UNIT=usr/lib/systemd/system/scenicctl-restore@.service

files_in() {
	(cd "$1" && find . ! -type d ! -path './usr/share/doc/*' ! -path './usr/share/lintian/*' |
		sed 's/\.gz$//' | sort)
}

lintian_is_content() {
	make -s deb
	lintian --allow-root --display-info --fail-on error,warning build/deb/*.deb
}

# holds PACKAGE FILE...
holds() {
	local file

	dpkg-deb --extract build/deb/"$1"_*.deb "$SCRATCH"
	for file in "${@:2}"; do
		compgen -G "$SCRATCH/$file" >/dev/null || fail "$1 lacks $file"
	done
}

same_as_packages() {
	local package

	for package in build/deb/*.deb; do
		dpkg-deb --extract "$package" "$SCRATCH/packages"
	done
	make -s install DESTDIR="$SCRATCH/staged" PREFIX=/usr
	diff <(files_in "$SCRATCH/packages") <(files_in "$SCRATCH/staged")
}

# The prefix is a folder that can be written, since systemd looks for the program.
boot_files_are_sound() {
	local prefix=$SCRATCH/prefix root=$SCRATCH/root

	make -s install DESTDIR="$root" PREFIX="$prefix"
	ln -s "$root$prefix" "$prefix"
	udevadm verify "$root/$RULE"
	expect_match "$(<"$root/$RULE")" "\"$prefix/bin/scenicctl restore-mac "
	expect_eq "$(systemd-analyze verify --man=no "$root/$UNIT" 2>&1)" ""
	expect_refusal "PREFIX must be" make -s install DESTDIR="$root" PREFIX="/opt/a b"
}

dkms_knows_the_modules() {
	dpkg-deb --extract build/deb/scenic-dkms_*.deb "$SCRATCH"
	# shellcheck disable=SC2016 # the inner shell expands it
	expect_eq "$(bash -c '. "$0" && echo "${BUILT_MODULE_NAME[*]}"' "$SCRATCH"/usr/src/*/dkms.conf)" \
		"scenic scenic_coyote scenic_opennic"
}

dkms_knows_the_series() {
	local series

	dpkg-deb --control build/deb/scenic-dkms_*.deb "$SCRATCH/control"
	for series in "${SUPPORTED_SERIES[@]}"; do
		grep "^Recommends: .*linux-source-$series" "$SCRATCH/control/control"
		grep "^interest-noawait /usr/src/linux-source-$series.tar.xz" "$SCRATCH/control/triggers"
	done
}

model_is_documented() {
	local page option options

	dpkg-deb --extract build/deb/scenic-model_*.deb "$SCRATCH"
	page=$(zcat "$SCRATCH/usr/share/man/man1/scenic-model.1.gz" | sed 's/\\-/-/g')
	options=$("$SCRATCH/usr/bin/scenic-model" --help | grep -oE -e '--[a-z-]+' -e '^ +[a-z-]+=')
	for option in $options; do
		[[ $page == *"$option"* ]] || fail "the page lacks $option"
	done
}

# The build root is read-only, so a file that missed DESTDIR would fail.
round_trip() {
	local root="$SCRATCH/a root"

	install -D /dev/null "$root/etc/libibverbs.d/other.driver"
	(umask 077 && make -s install DESTDIR="$root")
	"$root/usr/local/bin/scenicctl" --version
	expect_eq "$(find "$root" ! -perm -o=r)" "" "what others cannot read"
	expect_eq "$(find "$root" -xtype l)" "" "broken links"
	make -s uninstall DESTDIR="$root"
	expect_eq "$(cd "$root" && find . ! -type d -o -name '*scenic*')" \
		./etc/libibverbs.d/other.driver "what is left"
}

add_case "lintian has no complaint" lintian_is_content
add_case "the source of each module" holds scenic-dkms \
	'usr/src/scenic-*/'{dkms.conf,drivers/{scenic,coyote,opennic}/lib.rs}
add_case "the provider and its page" holds scenic-provider etc/libibverbs.d/scenic.driver \
	'usr/lib/*/libibverbs/libscenic-rdmav[0-9]*.so' usr/share/man/man7/scenic.7.gz
add_case "scenicctl and its page" holds scenicctl usr/bin/scenicctl usr/share/man/man8/scenicctl.8.gz
add_case "the model runs, and its page has every option" model_is_documented
add_case "DKMS is told of the source of each series" dkms_knows_the_series
add_case "what binds a card at boot" holds scenicctl "$RULE" "$UNIT"
add_case "udev and systemd accept those, under any PREFIX" boot_files_are_sound
add_case "DKMS builds each module" dkms_knows_the_modules
add_case "make install gives the packages' files" same_as_packages
add_case "make uninstall takes them all and nothing else" round_trip
run_cases
