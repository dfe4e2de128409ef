#!/bin/bash
# SPDX-License-Identifier: MIT
# The tests of the user-space crates, with their results put into KTAP.
set -o pipefail

echo "KTAP version 1"
cargo test --workspace --no-fail-fast 2>&1 | awk '
	function name() { sub(/^test /, ""); sub(/ \.\.\. .*/, ""); return $0 }
	/^running [0-9]+ tests?$/ { planned += $2 }
	/^test .* \.\.\. ok$/ { print "ok", ++count, name(); next }
	/^test .* \.\.\. ignored/ { print "ok", ++count, name(), "# SKIP ignored"; next }
	/^test .* \.\.\. FAILED$/ { failed[++failures] = name(); next }
	NF { print "#", $0 }
	# Why a test failed is printed after all results, and KTAP wants it before.
	/^test result:/ {
		for (; shown < failures; shown++)
			print "not ok", ++count, failed[shown + 1]
	}
	END { print "1.." planned + 0 }'
