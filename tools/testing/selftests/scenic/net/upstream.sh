#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Runs one of the kernel's own drivers/net selftests, unmodified, against the two cards of rig solo:
#
#	upstream.sh hw/csum [ARGUMENT...]
#
# A case that does not run fails, unless upstream.skips lists it. So does a listed one that runs.

set -u -o pipefail

export REMOTE_TYPE=netns REMOTE_ARGS=peer
suite=$CHECKOUT/build/selftests/net/upstream/tools/testing/selftests/drivers/net

python3 "$suite/$1.py" "${@:2}" | awk '
	NR == FNR {
		if (/^[^#[:space:]]/)
			pinned[$1]
		next
	}
	$1 == "ok" {
		skipped = /# (SKIP|XFAIL)/
		if (skipped != ($3 in pinned)) {
			print "# upstream.skips", (skipped ? "does not list:" : "should not list:"), $0
			$0 = "not ok " $2 " " $3
			failed = 1
		}
	}
	{ print; fflush() }
	END { exit failed }
' "$(dirname "$0")/upstream.skips" -
