#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Runs one of the kernel's own drivers/net selftests, unmodified, on rig solo or opennic:
#
#	upstream.sh [--hold MICROSECONDS] hw/csum [ARGUMENT...]
#
# Some tests expect frames that a program sends one by one to arrive together. An emulated guest
# sends them too slowly for that, unless --hold makes the card wait longer for the next segment, and
# for its interrupt.
#
# A case that does not run fails, unless the driver's upstream.skips lists it. So does a listed one
# that runs, unless "sometimes" follows its name. A name that ends in * stands for all that begin
# so.

set -u -o pipefail

here=$(dirname "$(realpath "$0")")
if [[ $RIG == opennic ]]; then
	export REMOTE_TYPE=ssh REMOTE_ARGS=b
	skips=$here/../opennic/upstream.skips
else
	export REMOTE_TYPE=netns REMOTE_ARGS=peer
	skips=$here/upstream.skips
fi
PATH=$here/bin:/cache/ethtool/usr/sbin:$PATH
suite=$CHECKOUT/build/selftests/net/upstream/tools/testing/selftests/drivers/net

# renumber IPV4 IPV6 [peer]
renumber() {
	${3:-} ip -batch - <<-EOF
		address flush dev $NETIF scope global
		address add $1/24 dev $NETIF
		address add $2/64 dev $NETIF nodad
	EOF
}

gro_timeout() {
	devlink dev param set pci/0000:01:00.0 name gro_timeout_us value "$1" cmode runtime
}

restore="renumber $LOCAL_V4 $LOCAL_V6; renumber $REMOTE_V4 $REMOTE_V6 peer"
trap 'eval "$restore"' EXIT
if [[ $1 == --hold ]]; then
	restore+="; gro_timeout $(devlink -j dev param show pci/0000:01:00.0 name gro_timeout_us |
		jq '.param[][0].values[0].value')"
	restore+="; ethtool -C $NETIF adaptive-rx on rx-usecs 8 rx-frames 32"
	gro_timeout "$2" || exit
	ethtool -C "$NETIF" adaptive-rx off rx-usecs $(($2 < 65535 ? $2 : 65535)) rx-frames 0 || exit
	shift 2
fi
# The sender binds ports that the receiver has picked, and may get one that is still in TIME_WAIT.
if [[ $1 == hw/devmem ]]; then
	restore+="; peer sysctl -q $(peer sysctl net.ipv4.tcp_max_tw_buckets | tr -d ' ')"
	peer sysctl -q net.ipv4.tcp_max_tw_buckets=0 || exit
fi

mountpoint -q /sys/fs/bpf || mount -t bpf bpf /sys/fs/bpf
[[ $1 != gro ]] || modprobe pppoe
# The test has no time for loading it from the host.
[[ $1 != netpoll_basic ]] || bpftrace -q -e 'BEGIN { exit() }' >&2

# The suite gives its tunnels the very addresses that the rig has.
export LOCAL_V4=198.18.0.1 LOCAL_V6=2001:db8:18::1 REMOTE_V4=198.18.0.2 REMOTE_V6=2001:db8:18::2
renumber $LOCAL_V4 $LOCAL_V6
renumber $REMOTE_V4 $REMOTE_V6 peer

python3 -u "$suite/$1.py" "${@:2}" | awk '
	NR == FNR {
		if (/^[^#[:space:]]/)
			pinned[$1] = $2
		next
	}
	$1 == "ok" {
		skipped = /# (SKIP|XFAIL)/
		name = $3
		for (pattern in pinned)
			if (pattern ~ /\*$/ && $3 ~ "^" substr(pattern, 1, length(pattern) - 1))
				name = pattern
		if ((name in pinned) ? !skipped && pinned[name] != "sometimes" : skipped) {
			print "# upstream.skips", (skipped ? "does not list:" : "should not list:"), $0
			$0 = "not ok " $2 " " $3
			failed = 1
		}
	}
	{ print; fflush() }
	END { exit failed }
' "$skips" -
