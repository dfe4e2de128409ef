#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Runs one of the kernel's own drivers/net selftests, unmodified, on rig solo or opennic:
#
#	upstream.sh hw/csum [ARGUMENT...]
#
# A case that does not run fails, unless the driver's upstream.skips lists it. So does a listed one
# that runs, unless "sometimes" follows its name.

set -u -o pipefail

here=$(dirname "$(realpath "$0")")
if [[ $RIG == opennic ]]; then
	export REMOTE_TYPE=ssh REMOTE_ARGS=b PATH=$here/bin:$PATH
	skips=$here/../opennic/upstream.skips
else
	export REMOTE_TYPE=netns REMOTE_ARGS=peer
	skips=$here/upstream.skips
fi
suite=$CHECKOUT/build/selftests/net/upstream/tools/testing/selftests/drivers/net

# renumber IPV4 IPV6 [peer]
renumber() {
	${3:-} ip -batch - <<-EOF
		address flush dev $NETIF scope global
		address add $1/24 dev $NETIF
		address add $2/64 dev $NETIF nodad
	EOF
}

# The suite gives its tunnels the very addresses that the rig has.
# shellcheck disable=SC2064 # these are the addresses to go back to
trap "renumber $LOCAL_V4 $LOCAL_V6; renumber $REMOTE_V4 $REMOTE_V6 peer" EXIT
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
		if (($3 in pinned) ? !skipped && pinned[$3] != "sometimes" : skipped) {
			print "# upstream.skips", (skipped ? "does not list:" : "should not list:"), $0
			$0 = "not ok " $2 " " $3
			failed = 1
		}
	}
	{ print; fflush() }
	END { exit failed }
' "$skips" -
