#!/bin/bash
# SPDX-License-Identifier: MIT
# The Coyote driver has none of the reference driver's defects.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

RX_SLOTS=512
TX_SLOTS=16

stop_ends_dma() {
	local written

	defer ip link set "$NETIF" up
	start_flood
	ip link set "$NETIF" down
	expect_no_dma
	written=$(model frames-written)
	wait_until model_reaches frames-discarded $(($(model frames-discarded) + 10))
	expect_eq "$(model frames-written)" "$written" "the frames written"
}

# The SCU writes the frames that it still holds as if the ring began at address 0. The first misses
# the empty TLB, and waits for the next start.
late_frames() {
	local faults written

	excuse_violations
	defer ip link set "$NETIF" up
	defer model-control stall rx off
	faults=$(model page-faults)
	model-control stall rx on
	model-control inject 3 1000
	ip link set "$NETIF" down
	written=$(model frames-written)
	model-control stall rx off
	wait_until model_reaches page-faults $((faults + 1))
	expect_eq "$(model frames-written)" "$written" "the frames written while down"
	ip link set "$NETIF" up
	wait_until model_reaches frames-written $((written + 3))
	pings
	expect_eq "$(model page-faults)" $((faults + 1)) "the page faults"
	expect_eq "$(statistic rx_errors)" 0 "the bad frames"
}

# With threaded polling, each NAPI instance shows as a thread.
stop_ends_napi() {
	defer eval "echo 0 >/sys/class/net/$NETIF/threaded"
	defer ip link set "$NETIF" up
	echo 1 >"/sys/class/net/$NETIF/threaded"
	pings
	expect_eq "$(pgrep -c ^napi/)" 1 "the NAPI threads"
	ip link set "$NETIF" down
	expect_eq "$(pgrep -c ^napi/ || true)" 0 "the NAPI threads"
}

buffers_are_freed() {
	local trace=/sys/kernel/tracing/instances/coyote allocated

	defer bring_up
	unbind
	mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
	mkdir "$trace"
	defer rmdir "$trace"
	echo 1 | tee "$trace"/events/dma/dma_{alloc,free,map_phys}/enable >/dev/null
	bring_up
	pings
	ip link set "$NETIF" down
	ip link set "$NETIF" up
	unbind
	allocated=$(grep -c "dma_alloc: $CARD" "$trace/trace")
	expect_ge "$allocated" "$RX_SLOTS" "the pages allocated"
	expect_eq "$(grep -c "dma_free: $CARD" "$trace/trace")" "$allocated" "the pages freed"
	expect_eq "$(grep -c "dma_map_phys: $CARD" "$trace/trace" || true)" 0 "the packets mapped"
}

command_fifo() {
	local sent

	# The byte queue limit would stop the queue before the ring is full.
	defer eval "echo 0 >/sys/class/net/$NETIF/queues/tx-0/byte_queue_limits/limit_min"
	echo 100000 >"/sys/class/net/$NETIF/queues/tx-0/byte_queue_limits/limit_min"
	pings
	defer model-control stall tx off
	model-control stall tx on
	sent=$(model frames-sent)
	head -c 100 /dev/zero | socat -u -b 1 - "UDP-SENDTO:$REMOTE_V4:9"
	wait_until model_reaches waiting "$TX_SLOTS"
	expect_eq "$(model waiting)" "$TX_SLOTS" "the commands waiting"
	model-control stall tx off
	wait_until model_reaches frames-sent $((sent + 100))
	expect_eq "$(model commands-lost)" 0 "the commands lost"
}

# The card may go on with such commands at any later start, so their memory must stay.
commands_that_never_finish() {
	defer restore_rig
	pings
	model-control stall tx on
	echo | socat -u - "UDP-SENDTO:$REMOTE_V4:9"
	mark_log
	ip link set "$NETIF" down
	expect_no_dma
	expect_refusal "timed out" ip link set "$NETIF" up
	unbind
	expect_match "$(log_since_mark)" "does not finish its transfers.*leaking the buffers"
}

bad_lengths() {
	local errors

	errors=$(statistic rx_errors)
	model-control inject 1 4157
	wait_until statistic_reaches rx_errors $((errors + 1))
	model-control lie-length 13
	model-control inject 1 60
	wait_until statistic_reaches rx_errors $((errors + 2))
	pings
}

# One of them falls in the last slot, and each runs over the two after it.
overlong_frames() {
	local errors batch faults

	faults=$(model page-faults)
	for ((batch = 0; batch < 4; batch++)); do
		errors=$(statistic rx_errors)
		model-control inject 160 9728
		wait_until statistic_reaches rx_errors $((errors + 160))
	done
	expect_eq "$(model page-faults)" "$faults" "the page faults"
	pings
}

header_before_frame() {
	local errors

	errors=$(checksum_errors)
	defer model-control late-payload 0
	model-control late-payload 2000
	start_echo
	expect_intact "$REMOTE_V4" 100003
	expect_eq "$(checksum_errors)" "$errors" "the checksum errors"
}

accounted() { echo $(($(statistic rx_packets) + $(statistic rx_missed_errors))); }
all_accounted_for() { (($(accounted) - $1 == $(model frames-written) - $2)); }

overrun() {
	local accounted written

	ip link set "$NETIF" down
	accounted=$(accounted) written=$(model frames-written)
	ip link set "$NETIF" up
	model-control inject $((3 * RX_SLOTS)) 60
	wait_until counter_reaches rx_overrun_frames "$RX_SLOTS"
	wait_until all_accounted_for "$accounted" "$written"
	pings
}

udp_checksum_errors() { nstat -asz UdpInCsumErrors | awk '/Udp/ { print $2 }'; }
udp_checksum_errors_reach() { (($(udp_checksum_errors) >= $1)); }

wrong_checksum() {
	local errors

	expect_eq "$(setting -k rx-checksumming)" "off [fixed]"
	errors=$(udp_checksum_errors)
	# A UDP header from port 9 to port 9, whose checksum is 1.
	printf '\0\11\0\11\0\10\0\1' | peer socat -u - "IP4-SENDTO:$LOCAL_V4:17"
	wait_until udp_checksum_errors_reach $((errors + 1))
}

# The damage is in the last byte, which only a checksum of the payload covers.
bad_fcs() {
	local errors

	pings
	errors=$(udp_checksum_errors)
	defer model-control bad-fcs 0
	model-control bad-fcs 1000
	head -c 100 /dev/zero | peer socat -u - "UDP-SENDTO:$LOCAL_V4:9"
	wait_until udp_checksum_errors_reach $((errors + 1))
	expect_eq "$(attribute carrier)" 1 "the carrier"
}

no_invented_link() {
	[[ ! $(ethtool "$NETIF" 2>&1 || true) =~ Speed|Link\ detected ]] || fail "ethtool reports a link"
	expect_refusal "Invalid argument" attribute speed
}

impossible_count() {
	defer restore_rig
	mark_log
	model-control forge 4 0x1000fe0 0x7000000070000000
	wait_until attribute_is carrier 0
	expect_match "$(log_since_mark)" "stopping the interface: .*cannot have happened"
	model-control forge off
	ip link set "$NETIF" down
	expect_no_dma
	ip link set "$NETIF" up
	pings
}

# A fault is mended only with the driver's own pages.
stray_read() {
	excuse_violations
	defer restore_rig
	mark_log
	model-control forge 4 0x1000030 0x40000000
	model-control stall rx on
	model-control evict 1000
	echo | socat -u - "UDP-SENDTO:$REMOTE_V4:9"
	wait_until attribute_is carrier 0
	expect_match "$(log_since_mark)" "reached for 0x40000000, outside the driver's buffers"
}

death() {
	defer restore_rig
	defer eval 'echo 1 >/sys/bus/pci/rescan'
	defer eval "echo 1 >$CARD_DIR/remove"
	defer model-control dead off
	start_flood
	mark_log
	model-control dead on
	wait_until attribute_is carrier 0
	expect_match "$(log_since_mark)" "stopping the interface: the card is dead"
	expect_refusal "No such device" head -c 8 "$CARD_DIR/scu1"
	ip link set "$NETIF" down
	expect_refusal "No such device" ip link set "$NETIF" up
	unbind
}

add_case "stopping ends DMA" stop_ends_dma
add_case "frames that the SCU holds at a stop land in the ring" late_frames
add_case "stopping ends NAPI" stop_ends_napi
add_case "every buffer is freed, and no packet is mapped" buffers_are_freed
add_case "the command FIFO is respected" command_fifo
add_case "commands that never finish keep their memory" commands_that_never_finish
add_case "frames that are too short or too long are dropped" bad_lengths
add_case "overlong frames end in the guard" overlong_frames
add_case "a header that comes before its frame" header_before_frame
add_case "an overrun is noticed, and every frame accounted for" overrun
add_case "the stack finds a wrong checksum" wrong_checksum
add_case "so it does in a frame with a bad FCS" bad_fcs
add_case "no link state or speed is invented" no_invented_link
add_case "an impossible count takes the carrier" impossible_count
add_case "so does a read outside the buffers" stray_read
add_case "a card that dies takes the carrier" death
run_cases
