# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of the Coyote driver share. The model fails the whole run if the driver misuses the
# shell: a TLB miss, DMA to unmapped memory, a full command FIFO or a write to another design.

# shellcheck source=tools/testing/selftests/scenic/net/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../net/lib.sh"

CARD=0000:01:00.0
CARD_DIR=/sys/bus/pci/devices/$CARD

# bind_as DRIVER [DEVICE]
bind_as() {
	echo "$1" >"/sys/bus/pci/devices/${2:-$CARD}/driver_override"
	echo "${2:-$CARD}" >"/sys/bus/pci/drivers/$1/bind"
}

is_bound() { [[ -e $CARD_DIR/driver ]]; }
unbind() { ! is_bound || echo $CARD >$CARD_DIR/driver/unbind; }

# Leaves a fresh bitstream in the card, and the rig as it was set up.
restore_rig() {
	unbind
	model-control reload "$RIG_LAYOUT"
	bring_up
}

# The card has a new address after each bind, which the peer must ask for.
bring_up() {
	rig-up
	peer ip neighbour flush dev "$NETIF"
}

# Lets the case do on purpose what the model would fail the run for.
excuse_violations() {
	defer model-control excuse off
	model-control excuse on
}

# model NAME [REQUEST]: prints one value of the model's status, or of another reply.
model() {
	[[ " $(model-control "${2:-status}")" =~ \ $1=([^ ]+) ]] && echo "${BASH_REMATCH[1]}"
}

model_reaches() { (($(model "$1") >= $2)); }

# The card can reach no memory, and does not try to.
expect_no_dma() {
	local status fact

	status=" $(model-control status) "
	for fact in ring=off bus-master=off engines=0 tlb-entries=0; do
		expect_match "$status" " $fact " "the model's status"
	done
}

mark_log() { echo "selftest: mark" >/dev/kmsg; }
log_since_mark() { dmesg | tac | sed -n '0,/selftest: mark/p' | tac; }

# expect_refused DRIVER ERROR CAUSE
expect_refused() {
	local writes

	writes=$(model register-writes accesses)
	mark_log
	expect_refusal "$2" bind_as "$1"
	expect_match "$(log_since_mark)" "$1 $CARD: .*$3" "the log"
	expect_eq "$(model register-writes accesses)" "$writes" "the writes to the card"
	! is_bound
}

statistic() { attribute "statistics/$1"; }
statistic_reaches() { (($(statistic "$1") >= $2)); }

# Has both ends send as fast as they can, without waiting for answers, until the case ends.
start_flood() {
	socat -u -b 1400 /dev/zero "UDP-SENDTO:$REMOTE_V4:9" 2>/dev/null &
	peer socat -u -b 1400 /dev/zero "UDP-DATAGRAM:${LOCAL_V4%.*}.255:9,broadcast" &
	traffic_flows
}
