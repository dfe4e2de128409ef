#!/bin/bash
# SPDX-License-Identifier: MIT
# The Coyote driver at work: traffic, counters and the other SCUs' registers.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

identifies_itself() {
	expect_eq "$(setting -i driver)" "scenic_coyote_$RIG_LAYOUT"
	expect_eq "$(setting -i firmware-version)" "$RIG_LAYOUT probe 0xff1ce"
	expect_eq "$(ethtool -d "$NETIF" raw on | od -An -tx8 -N8)" " 00000000000ff1ce"
	ethtool -t "$NETIF" online >/dev/null
	expect_eq "$(model isolated)" 0 "the isolated vFPGAs"
	expect_eq "$(<"$CARD_DIR/consistent_dma_mask_bits")" 44 "the bits of a DMA address"
	expect_eq "$(cat "$CARD_DIR"/msi_irqs/*)" msix "the interrupts"
	[[ ! -e $CARD_DIR/infiniband ]] || fail "the card has an RDMA device"
}

stands_alone() {
	local module=${RIG_MODULE%/*}/scenic_coyote.ko

	expect_eq "$(modinfo -F alias "$module" | sort | xargs)" \
		"scenic_coyote_fork scenic_coyote_upstream" "the aliases"
	expect_eq "$(modinfo -F depends "$module")" "" "the modules that it needs"
	defer rmmod scenic
	modprobe scenic
	pings
}

# The sizes meet every alignment of the copies, and both ends of a slot.
every_size() {
	set_mtu 4096
	for size in 0 1 2 3 4 5 6 7 18 19 21 1472 4067 4068; do
		pings -M "do" -s "$size" -p 5ce1c0
	done
	expect_refusal "mtu greater than device maximum" ip link set "$NETIF" mtu 4097
}

new_address() {
	defer peer ip neighbour flush dev "$NETIF"
	ip link set "$NETIF" address 02:5c:e1:00:00:07
	peer ip neighbour flush dev "$NETIF"
	pings
	expect_match "$(peer ip neighbour show "$LOCAL_V4")" 02:5c:e1:00:00:07
}

shell_counters() {
	local name
	local -A before

	for name in shell_rx_frames shell_tx_frames dma_read_completions vfpga_commands; do
		before[$name]=$(counter "$name")
	done
	ping -q -f -c 50 "$REMOTE_V4" >/dev/null
	for name in "${!before[@]}"; do
		expect_ge "$(($(counter "$name") - before[$name]))" 50 "the growth of $name"
	done
}

counters_outlast_their_wrap() {
	local before

	defer model-control forge off
	model-control forge 4 0x330 0xfffffffe
	before=$(counter shell_psn_drops)
	model-control forge off
	model-control forge 4 0x330 3
	expect_eq "$(($(counter shell_psn_drops) - before))" 5
}

# scu OPERAND...: dd, of single words unless the operands say otherwise.
scu() { dd status=none bs=8 count=1 conv=notrunc "$@"; }

other_scus() {
	local file=$CARD_DIR/scu1

	expect_eq "$(cd "$CARD_DIR" && stat -c '%n %a %s' scu*)" "scu1 600 65536"
	printf 'sixteen bytes...' | scu of="$file" bs=16 seek=2
	expect_eq "$(scu if="$file" skip=5)" "bytes..."
	expect_eq "$(scu if="$file" skip=8192 | wc -c)" 0 "the bytes beyond the end"
	expect_refusal "Invalid argument" scu if="$file" bs=4
	expect_refusal "Invalid argument" scu if=/dev/zero of="$file" oflag=seek_bytes seek=4
	expect_refusal "Permission denied" setpriv --reuid 65534 head -c 8 "$file"
	expect_refusal "not permitted" setpriv --bounding-set -sys_rawio head -c 8 "$file"
}

add_case "the card identifies itself" identifies_itself
add_case "the module claims no id, and loads beside the native one" stands_alone
add_case "ping over IPv4" pings
add_case "ping over IPv6" ping -q -c 1 -w "$WAIT_SECONDS" "$REMOTE_V6"
add_case "frames of every size" every_size
add_case "iperf3 to the peer" iperf
add_case "iperf3 from the peer" iperf --reverse
add_case "a stream comes back intact" intact
add_case "a new MAC address" new_address
add_case "the shell's counters" shell_counters
add_case "counters outlast their wrap" counters_outlast_their_wrap
add_case "the other SCUs' registers are root's" other_scus
run_cases
