# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of both shells' drivers share. A model fails the whole run if its driver misuses it.

# shellcheck source=tools/testing/selftests/scenic/net/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

CARD=0000:01:00.0
CARD_DIR=/sys/bus/pci/devices/$CARD

# bind_as DRIVER [DEVICE]
bind_as() {
	echo "$1" >"/sys/bus/pci/devices/${2:-$CARD}/driver_override"
	echo "${2:-$CARD}" >"/sys/bus/pci/drivers/$1/bind"
}

is_bound() { [[ -e $CARD_DIR/driver ]]; }
unbind() { ! is_bound || echo $CARD >$CARD_DIR/driver/unbind; }

# The card has a new address after each bind, which the peer must ask for.
bring_up() {
	rig-up
	peer ip neighbour flush all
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

# expect_status NAME=VALUE...: the model's status has each of these.
expect_status() {
	local status fact

	status=" $(model-control status) "
	for fact; do
		expect_match "$status" " $fact " "the model's status"
	done
}

mark_log() { echo "selftest: mark" >/dev/kmsg; }
log_since_mark() { dmesg | tac | sed -n '0,/selftest: mark/p' | tac; }
log_has() { [[ $(log_since_mark) == *"$1"* ]]; }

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

# iperf [OPTION...]. It ends by size, since a slow guest misses the server's deadline for a time.
iperf() {
	peer iperf3 --server --one-off >/dev/null &
	wait_until listens 5201 peer
	iperf3 --client "$REMOTE_V4" --bytes 4M --length 8K --window 32K --json "$@" >"$SCRATCH/result"
	expect_ge "$(jq .end.sum_received.bytes "$SCRATCH/result")" 100000 "the bytes received"
}

intact() {
	local errors

	errors=$(checksum_errors)
	start_echo
	expect_intact "$REMOTE_V4" 2000003
	expect_eq "$(checksum_errors)" "$errors" "the checksum errors"
}

no_dma_faults() {
	expect_eq "$(model dma-faults)" 0
}
