# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of the OpenNIC driver share.

# shellcheck source=tools/testing/selftests/scenic/net/shell.sh
. "$(dirname "${BASH_SOURCE[0]}")/../net/shell.sh"

# Leaves a fresh bitstream in the card, and the rig as it was set up.
restore_rig() {
	[[ ! -d /sys/module/scenic_opennic ]] || rmmod scenic_opennic
	model-control reload "$RIG_MAX_FRAME"
	bring_up
}

# The card can reach no memory, and does not try to.
expect_no_dma() { expect_status bus-master=off tx-queues=0 rx-queues=0; }

has_carrier() { attribute_is carrier 1; }

# use_queues COUNT: until the case ends.
use_queues() {
	keep_queues
	ethtool -L "$NETIF" combined "$1"
}

# arrives COUNT LENGTH: so many frames from the model all reach the stack.
arrives() {
	local packets

	packets=$(statistic rx_packets)
	model-control inject "$1" "$2"
	wait_until statistic_reaches rx_packets $((packets + $1))
}
