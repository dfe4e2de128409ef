#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: new_user.sh packages|clone
#
# Installs on a clean Debian system, boots that twice in a guest with the cards, and removes all.
# Installation and removal run in a container, since compiling under emulation takes ten times as
# long.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=boot.sh
. "$(dirname "$0")/boot.sh"

METHOD=$1
# Two native cards on one cable, a Coyote card, and an OpenNIC card. A fifth changes its design.
CARDS=("wire=card:1" "wire=card:0" "coyote=fork,wire=none" "opennic=1518,wire=none")

provide_packages() { copy_packages; }
install_packages() { in_system sh -c 'apt-get install /srv/*.deb'; }
remove_packages() { in_system apt-get purge scenic-{dkms,model,provider} libscenic-dev scenicctl; }

provide_clone() {
	local git=(git --git-dir "$ROOT/srv/scenic.git" -c user.name=test -c user.email=test@localhost)

	"${git[@]}" init -q --bare --initial-branch main
	"${git[@]}" --work-tree . add --all
	"${git[@]}" --work-tree . commit -q -m 'The checkout as it is'
	in_system git clone -q file:///srv/scenic.git
	in_system make -C scenic native
}

install_clone() { in_system make -C scenic install; }
remove_clone() { in_system make -C scenic uninstall; }

# Every path, and the content of what an installation may edit. Left out are logs, the records of
# apt, man and systemd, and the signing key that DKMS keeps for all of its modules.
describe_system() (
	cd "$ROOT"
	find boot etc opt usr var \( -path var/log -o -path var/tmp -o -path var/cache/apt \
		-o -path 'var/lib/dpkg/*-old' -o -path 'var/cache/man/*' -o -path var/lib/systemd \
		-o -path 'var/lib/dkms/mok.*' \) -prune -o -printf '%p %y %m %l\n' | LC_ALL=C sort
	find etc usr/lib/modules/*/modules.* var/lib/dpkg/{status,triggers} -type f -exec md5sum {} + |
		LC_ALL=C sort -k 2
)

has_no_module() {
	expect_refusal "not found" in_system modinfo -k "$KERNEL_RELEASE" scenic
}

is_installed() {
	expect_match "$(in_system dkms status scenic -k "$KERNEL_RELEASE")" ': installed$'
}

prepare() {
	"provide_$METHOD"
	install -D -t "$ROOT/srv/selftest/install" "$(dirname "$0")"/{guest,next_boot}.sh
	install -t "$ROOT/srv/selftest" "$(dirname "$0")/../lib.sh"
	has_no_module
	describe_system >"$WORK/before"
}

installs() {
	local start=$SECONDS

	"install_$METHOD" || fail "$(tail -n 50 "$ROOT"/var/lib/dkms/scenic/*/build/make.log)"
	echo "The installation took $((SECONDS - start)) s."
	is_installed
	in_system man --where 7 scenic
	in_system man --where 8 scenicctl
}

works() {
	is_installed
	boot /srv/selftest/install/guest.sh "${CARDS[@]}" opennic=1518,wire=none
}

keeps_bindings() {
	boot /srv/selftest/install/next_boot.sh "${CARDS[@]}" coyote=fork,wire=none
}

leaves_no_trace() {
	is_installed
	[[ -e $ROOT/etc/scenicctl ]] || fail "there is no saved binding to remove"
	"remove_$METHOD"
	has_no_module
	describe_system | diff "$WORK/before" -
}

new_system "$METHOD"
add_case "a clean system gets the $METHOD" prepare
add_case "it installs, and DKMS builds the modules" installs
add_case "it boots, and the cards work" works
add_case "the saved bindings return at the next boot" keeps_bindings
add_case "removal leaves no trace" leaves_no_trace
run_cases
