#!/bin/bash
# SPDX-License-Identifier: MIT
# What a packet costs on the bus, as the model counts it. Needs --trap-doorbells.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

BURSTS=200
BURST=8
PKTGEN=/proc/net/pktgen

# accesses CARD NAME
accesses() { model-control card "$1" accesses | grep -oP "$2=\K[0-9]+"; }

all_accesses() {
	echo "$(accesses 0 send-doorbells) $(accesses 0 register-reads) $(accesses 1 register-reads)"
}

# send_bursts PACKETS_IN_EACH
send_bursts() {
	local setting

	modprobe pktgen
	defer rmmod pktgen
	echo "add_device $NETIF" >"$PKTGEN"/kpktgend_0
	# The pause lets each burst complete, since the byte queue limit would cut the next one short.
	for setting in "count $((BURSTS * $1))" "burst $1" "clone_skb $1" "delay 5000000" \
		"pkt_size 60" "dst 192.0.2.99" "dst_mac $(peer cat "/sys/class/net/$NETIF/address")"; do
		echo "$setting" >"$PKTGEN/$NETIF"
	done
	echo start >"$PKTGEN"/pgctrl
}

# The stack sends a packet of its own now and then, and the driver reads the card's status once a
# second. Both stay far below one access for each burst.
burst_rings_once() {
	local before after received

	received=$(peer cat "/sys/class/net/$NETIF/statistics/rx_packets")
	read -r -a before < <(all_accesses)
	send_bursts "$BURST"
	read -r -a after < <(all_accesses)
	echo "$BURSTS bursts: $((after[0] - before[0])) doorbells, $((after[1] - before[1])) register reads"
	expect_ge $(($(peer cat "/sys/class/net/$NETIF/statistics/rx_packets") - received)) \
		$((BURSTS * BURST - BURST)) "packets received"
	expect_eq $(((after[0] - before[0]) / BURSTS)) 1 "doorbells for each burst"
	expect_eq $(((after[1] - before[1]) / BURSTS)) 0 "the sender's register reads for each burst"
	expect_eq $(((after[2] - before[2]) / BURSTS)) 0 "the receiver's register reads for each burst"
	expect_eq "$(accesses 0 doorbell-reads) $(accesses 1 doorbell-reads)" "0 0" "reads of doorbells"
}

# An interrupt takes three writes: the index of the receive CQ, and the arms of both CQs.
reports_in_batches() {
	local before writes

	before=$(accesses 1 doorbell-writes)
	send_bursts 1
	writes=$(($(accesses 1 doorbell-writes) - before))
	echo "$BURSTS lone frames: $writes doorbell writes"
	expect_ge $((3 * BURSTS + BURSTS / 2)) "$writes" "the limit of doorbell writes"
}

add_case "a burst of packets rings once, and reads nothing" burst_rings_once
add_case "lone frames share a refill of the receive ring and a write of the EQ's index" \
	reports_in_batches
run_cases
