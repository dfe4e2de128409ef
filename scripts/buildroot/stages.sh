# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The steps that fill the cache. Each may be interrupted anywhere and run again. Sourced by `setup`.

# Prints the mirror that the host's apt uses, or nothing, which leaves the choice to mmdebstrap.
host_mirror() {
	if [[ -n ${SCENIC_MIRROR:-} ]]; then
		echo "$SCENIC_MIRROR"
	elif command -v apt-get >/dev/null; then
		# shellcheck disable=SC2016 # apt expands it
		apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | awk '/^http/ && !n++'
	fi
}

# A host whose mirror is a snapshot has told its apt to accept an expired index. Prints that
# setting, if there is one, since we use the same mirror.
host_expiry_setting() {
	! command -v apt-config >/dev/null || apt-config dump Acquire::Check-Valid-Until
}

configure_apt() {
	local mirror

	cat >"$ROOT/etc/apt/apt.conf.d/90scenic" <<-EOF
		APT::Get::Assume-Yes "true";
		APT::Install-Recommends "false";
		APT::Sandbox::User "root";
		Acquire::Retries "3";
		Acquire::https::CAInfo "/run/host-ca.crt";
		Dpkg::Use-Pty "false";
		$(host_expiry_setting)
	EOF
	printf '#!/bin/sh\nexit 101\n' >"$ROOT/usr/sbin/policy-rc.d"
	chmod +x "$ROOT/usr/sbin/policy-rc.d"

	# shellcheck disable=SC2016 # apt expands it
	mirror=$(administer_root apt-get indextargets --no-release-info --format '$(REPO_URI)' \
		"Release: $DEBIAN_SUITE" | awk '!n++')
	{
		echo "deb-src $mirror $DEBIAN_SUITE main"
		[[ $BACKPORTS == "$DEBIAN_SUITE" ]] || echo "deb $mirror $BACKPORTS main"
	} >"$ROOT/etc/apt/sources.list.d/scenic.list"
}

bootstrap_root() {
	local mirror expiry

	rm -rf "$ROOT"
	mkdir -p "$ROOT" "$CACHE/home" "$CACHE/src"
	mirror=$(host_mirror) expiry=$(host_expiry_setting)
	# Going through tar leaves the files with the caller, whichever mode mmdebstrap picks.
	mmdebstrap --variant=apt --include=ca-certificates,fakeroot --dpkgopt=force-unsafe-io \
		${expiry:+"--aptopt=$expiry"} --format=tar "$DEBIAN_SUITE" - ${mirror:+"$mirror"} |
		tar -x -C "$ROOT" --exclude='./dev/*'
	# These become mount points, so they must be plain files.
	rm -f "$ROOT/etc/resolv.conf"
	touch "$ROOT/etc/resolv.conf" "$ROOT/etc/hosts"
	configure_apt
}

stage_root() {
	forget '*'
	rm -rf "$CACHE"/{tools,packages,linux-*}
	bootstrap_root
}

# Refreshes the package lists, and finishes whatever an interrupted dpkg left half done.
prepare_apt() {
	administer_root apt-get update --error-on=any
	administer_root dpkg --configure --pending || true
	administer_root apt-get install --fix-broken
}

# Upgrading is left out because the kernel's Rust metadata is tied to the exact compiler.
install_packages() {
	(($# == 0)) || administer_root apt-get install --no-upgrade "$@"
}

install_backports() {
	(($# == 0)) || install_packages --target-release "$BACKPORTS" "$@"
}

stage_packages() {
	local name stable=() newer=()

	for name; do
		case $name in
		*/backports) newer+=("${name%/*}") ;;
		*) stable+=("$name") ;;
		esac
	done
	prepare_apt
	install_packages "${stable[@]}"
	install_backports "${newer[@]}"
	administer_root apt-get clean
}

archive_has_series() {
	[[ $(administer_root apt-cache search --names-only "^linux-source-${1/./\\.}\$") ]]
}

# Leaves the file empty if the archive has none of them.
stage_series() {
	local series

	forget series
	administer_root apt-get update --error-on=any
	for series; do
		! archive_has_series "$series" || break
		series=
	done
	echo "$series" >"$CACHE/series"
}

# Prints the release of the kernel that the installed source package was built into.
packaged_release() {
	local version

	# shellcheck disable=SC2016 # dpkg-query expands it
	version=$(administer_root dpkg-query --show --showformat '${Version}' "$1")
	administer_root apt-cache show "?version(^${version//[.+~]/.}\$)?name(^linux-headers-[0-9])" |
		sed -n 's/^Package: linux-headers-\([^-]*-amd64\)$/\1/p' | grep -m 1 .
}

# Backports' metapackages can lag behind its source, so the source package picks the release.
stage_kernel() {
	local release source=linux-source-$KERNEL_SERIES

	forget kernel kernel_image kernel_tree debug_kernel
	prepare_apt
	administer_root apt-get install --target-release "$BACKPORTS" "$source"
	release=$(packaged_release "$source")
	install_backports linux-{headers,binary-unsigned,modules}-"$release"
	administer_root apt-get clean
	administer_root depmod "$release"

	rm -rf "${CACHE:?}/$KERNEL_SOURCE" "$KERNEL_CACHE"/{kobj,kobj-debug}
	administer_root tar -x --no-same-owner -C src -f "/usr/src/$source.tar.xz"
	echo "$release" >"$KERNEL_CACHE/V"
}

kernel_make() {
	administer_root make -j"$(nproc)" -C "/cache/$KERNEL_SOURCE" "$@"
}

# Debian's headers lack the Rust metadata. Building it again yields the same symbols, provided that
# the compiler is the one that built the kernel.
stage_kernel_tree() {
	local release headers rustc

	forget kernel_tree
	release=$(kernel_release)
	headers=$ROOT/usr/src/linux-headers-$release
	rustc=$(administer_root rustc --version)
	grep -qF "CONFIG_RUSTC_VERSION_TEXT=\"$rustc" "$headers/.config" ||
		die "Linux $release was not built with the root's compiler, $rustc"

	# A compiler that was killed can leave a truncated file that make takes for finished.
	rm -rf "$KERNEL_CACHE/kobj"
	mkdir "$KERNEL_CACHE/kobj"
	cp "$headers/.config" "$headers/Module.symvers" "$KERNEL_CACHE/kobj"
	kernel_make O="$KERNEL_DIR/kobj" KERNELRELEASE="$release" CC="$(kernel_cc)" \
		olddefconfig modules_prepare
}

# An emulated guest spends seconds on unpacking its kernel, so do that once, here.
stage_kernel_image() {
	administer_root "$KERNEL_SOURCE/scripts/extract-vmlinux" \
		"/lib/modules/$(kernel_release)/vmlinuz.unsigned" >"$KERNEL_CACHE/vmlinux"
}

# libibverbs does not install the headers that a provider needs.
stage_rdma_core() {
	local version

	rm -rf "$CACHE"/src/rdma-core*
	# shellcheck disable=SC2016 # dpkg-query expands it
	version=$(administer_root dpkg-query --show --showformat '${source:Version}' libibverbs-dev)
	administer_root apt-get update --error-on=any
	administer_root sh -ec "cd src
		apt-get source --tar-only --download-only rdma-core=$version
		mkdir rdma-core-${version%-*}
		tar -x --no-same-owner --strip-components 1 -C rdma-core-* -f rdma-core_*.orig.tar.?z"
}

# stage_clean_system RELEASE PACKAGE...: a second root, which has never seen this project.
stage_clean_system() {
	local ROOT=$CACHE/clean release=$1

	forget clean_system
	bootstrap_root
	stage_packages "${@:2}"
	install_backports linux-{headers,binary-unsigned,modules}-"$release" \
		"linux-source-$KERNEL_SERIES"
	administer_root apt-get clean
	administer_root depmod "$release"
}

stage_ruff() {
	rm -rf "$CACHE/tools"
	administer_root pip install --root-user-action ignore --target /cache/tools \
		"ruff==$RUFF_VERSION"
}

stage_cocotb() {
	rm -rf "$CACHE/cocotb"
	administer_root pip install --root-user-action ignore --target /cache/cocotb "$@"
}

# Debian's Yosys lacks the slang front end, without which it cannot read the RTL.
stage_yosys() {
	command -v micromamba >/dev/null ||
		die "Yosys comes from conda-forge. Install micromamba, which fetches it"
	rm -rf "$CACHE/yosys"
	micromamba create --yes --prefix "$CACHE/yosys" --relocate-prefix /cache/yosys \
		--always-copy --override-channels --channel conda-forge "yosys=$1"
}

# The kernel's selftests use options that the suite's ethtool lacks. The root's apt does not learn
# of the other suite, so nothing else can come from there.
stage_ethtool() {
	rm -rf "$CACHE/ethtool"
	mkdir -p "$CACHE/ethtool/apt/lists/partial"
	sed -n "s/^deb-src \([^ ]*\) .*/deb \1 $1 main/p" \
		"$ROOT/etc/apt/sources.list.d/scenic.list" >"$CACHE/ethtool/apt/sources.list"
	cat >"$CACHE/ethtool/apt/config" <<-'EOF'
		Dir::Etc { SourceList "/cache/ethtool/apt/sources.list"; SourceParts "/dev/null"; };
		Dir::State::Lists "/cache/ethtool/apt/lists";
		Dir::Cache "/cache/ethtool/apt";
		Acquire::Languages "none";
	EOF
	host_expiry_setting >>"$CACHE/ethtool/apt/config"
	administer_root sh -ec "cd ethtool/apt
		apt-get -c config update --error-on=any
		apt-get -c config download ethtool/$1
		dpkg-deb --extract ethtool_*.deb ..
		../usr/sbin/ethtool --version"
	rm -r "$CACHE/ethtool/apt"
}

stage_cargo_fuzz() {
	administer_root cargo install --debug --locked --version "$CARGO_FUZZ_VERSION" cargo-fuzz
}

# dma_unmap_phys() frees an address before the DMA checker forgets it. If it is preempted in between,
# the checker has two records of the address, and reports a sync of the new one as unmapped.
tell_dma_checker_first() {
	local call='debug_dma_unmap_phys(dev, addr, size, dir, attrs);'

	administer_root sed -i "/^void dma_unmap_phys(/,/^}/ { /$call/d; s/.*BUG_ON.*/&\\n\\t$call/ }" \
		"$KERNEL_SOURCE/kernel/dma/mapping.c"
}

# This takes most of an hour, so an interrupted build keeps its objects.
stage_debug_kernel() {
	local tree=$KERNEL_DIR/kobj-debug
	local variables=(O="$tree" LLVM=1)

	forget debug_kernel
	tell_dma_checker_first
	kernel_make "${variables[@]}" tinyconfig
	cp "$SCRIPTS/debug-kernel.config" "$KERNEL_CACHE/kobj-debug/fragment.config"
	administer_root "$KERNEL_SOURCE/scripts/kconfig/merge_config.sh" -m -O "$tree" \
		"$tree"/{.config,fragment.config}
	kernel_make "${variables[@]}" olddefconfig
	kernel_make "${variables[@]}" bzImage modules
	kernel_make "${variables[@]}" INSTALL_MOD_PATH="$tree" modules_install
}
