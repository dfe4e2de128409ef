# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Loads the module for the length of a test.

# shellcheck source=../storage.sh
. "$(dirname "${BASH_SOURCE[0]}")/../storage.sh"

# passes CASE
passes() {
	mark_log
	echo "$1" >/sys/module/consumer/parameters/run || fail "$(log_since_mark)"
}

insmod "$(dirname "$RIG_MODULE")-consumer/consumer.ko" || exit
trap 'rmmod consumer' EXIT
