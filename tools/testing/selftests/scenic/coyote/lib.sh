# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of the Coyote driver share.

# shellcheck source=tools/testing/selftests/scenic/net/shell.sh
. "$(dirname "${BASH_SOURCE[0]}")/../net/shell.sh"

# Leaves a fresh bitstream in the card, and the rig as it was set up.
restore_rig() {
	unbind
	model-control reload "$RIG_LAYOUT"
	bring_up
}

# The card can reach no memory, and does not try to.
expect_no_dma() { expect_status ring=off bus-master=off engines=0 tlb-entries=0; }
