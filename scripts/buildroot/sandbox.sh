# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# Where the build root is, and the two ways into it. Sourced after versions.sh.

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

CACHE=$(realpath -m "${SCENIC_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/scenic}")
case ${SCENIC_DEBIAN:-stable} in
stable | "$DEBIAN_STABLE") DEBIAN_SUITE=$DEBIAN_STABLE BACKPORTS=$DEBIAN_STABLE-backports ;;
testing)
	DEBIAN_SUITE=testing BACKPORTS=testing
	[[ ${SCENIC_IN_ROOT:-} ]] || CACHE+=/debian-testing
	;;
*) die "the build root can be Debian stable or testing, but not '$SCENIC_DEBIAN'" ;;
esac
ROOT=$CACHE/root

[[ -z ${SCENIC_LINUX:-} || $(series_of "$SCENIC_LINUX") == "$SCENIC_LINUX" ]] ||
	die "the drivers are written for Linux $(supported_series), but not for '$SCENIC_LINUX'"

# Variables that keep their value inside. All others are dropped, so that builds are repeatable.
CARRIED_VARIABLES=(
	TERM NO_COLOR SCENIC_ACCEL SCENIC_DEBIAN SCENIC_LINUX
	http_proxy https_proxy no_proxy all_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY
	PIP_INDEX_URL
)

# Sets KERNEL_SERIES, and KERNEL_DIR to the folder of its image and build trees inside the root.
# The series that the set-up chose has the top of the cache, and any other a folder of its own.
locate_kernel() {
	local default

	default=$(<"$CACHE/series")
	KERNEL_SERIES=${SCENIC_LINUX:-$default} KERNEL_DIR=/cache
	[[ $KERNEL_SERIES == "$default" ]] || KERNEL_DIR+=/linux-$KERNEL_SERIES
	KERNEL_CACHE=$CACHE${KERNEL_DIR#/cache}
}

kernel_release() {
	cat "$KERNEL_CACHE/V"
}

# The C compiler that built the kernel, which its headers depend on.
kernel_cc() {
	sed -n 's/^CONFIG_CC_VERSION_TEXT="\([^ ]*\).*/\1/p' \
		"$ROOT/usr/src/linux-headers-$(kernel_release)/.config"
}

# Appends the options that both ways in share to the caller's array `options`.
add_common_options() {
	local name bundle=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}

	# The PID namespace guarantees that no guest or model outlives its command.
	options+=(--unshare-pid --die-with-parent --proc /proc --dev /dev --ro-bind /sys /sys
		--tmpfs /run --bind "$CACHE" /cache
		--ro-bind-try /etc/resolv.conf /etc/resolv.conf
		--ro-bind-try /etc/hosts /etc/hosts
		--clearenv --setenv PATH /usr/sbin:/usr/bin:/cache/tools/bin --setenv LANG C.UTF-8
		--setenv HOME /cache/home --setenv CARGO_HOME /cache/cargo)
	((EUID == 0)) || options+=(--unshare-user --uid 0 --gid 0)
	options+=(--cap-add ALL)

	[[ -r $bundle ]] || bundle=$ROOT/etc/ssl/certs/ca-certificates.crt
	options+=(--ro-bind "$bundle" /run/host-ca.crt)
	for name in SSL_CERT_FILE CARGO_HTTP_CAINFO PIP_CERT; do
		options+=(--setenv "$name" /run/host-ca.crt)
	done
	for name in "${CARRIED_VARIABLES[@]}"; do
		[[ -z ${!name:-} ]] || options+=(--setenv "$name" "${!name}")
	done
}

# Runs a command that may change the root, as its administrator.
administer_root() {
	local options=(--bind "$ROOT" /) fake=()

	add_common_options
	# A user namespace with one user refuses chown in a way that fakeroot does not expect.
	((EUID == 0)) || fake=(env FAKEROOTDONTTRYCHOWN=1 fakeroot)
	bwrap "${options[@]}" --ro-bind-try /etc/pip.conf /run/pip.conf \
		--setenv PIP_CONFIG_FILE /run/pip.conf --setenv DEBIAN_FRONTEND noninteractive \
		--chdir /cache "${fake[@]}" "$@"
}

# Replaces this shell with a command that sees the root read-only.
# Arguments: further bwrap options, then the command.
exec_in_root() {
	local options=(--bind /tmp /tmp) name

	for name in usr etc var; do
		options+=(--ro-bind "$ROOT/$name" "/$name")
	done
	for name in bin sbin lib lib64; do
		options+=(--symlink "usr/$name" "/$name")
	done
	add_common_options
	exec bwrap "${options[@]}" --dev-bind-try /dev/kvm /dev/kvm \
		--dev-bind-try /dev/net/tun /dev/net/tun "$@"
}
