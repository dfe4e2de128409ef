#!/bin/bash
# SPDX-License-Identifier: MIT
# What Linux makes of the modelled Coyote shell while it has no driver.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"

CARD=0000:01:00.0
SHELL_IP=11.1.212.209
SHELL_MAC=00:0a:35:02:9d:e5

read_bar() {
	"$(dirname "$0")/read-bar" "$@"
}

enumerates() {
	local text

	text=$(lspci -nvv -s "$CARD")
	expect_match "$text" "10ee:903f"
	expect_match "$text" "Region 0: [^[]*\(64-bit, prefetchable\) \[size=1M\]"
	expect_match "$text" "Region 2: [^[]*\(32-bit, non-prefetchable\) \[size=64K\]"
	expect_match "$text" "Region 4: [^[]*\(64-bit, prefetchable\) \[size=256M\]"
	expect_match "$text" "MSI-X: Enable- Count=32"
	[[ ! -e /sys/bus/pci/devices/$CARD/driver ]] || fail "a driver has claimed the card"
}

# has_layout NAME: only upstream's has the flag of a pblock at 0x30.
has_layout() {
	local -A at_0x30=([fork]=0x0 [upstream]=0x1)

	expect_eq "$(read_bar 0 0) $(read_bar 2 0x1200) $(read_bar 4 0)" "0xff1ce 0x1fc18206 0xff1ce"
	expect_eq "$(read_bar 4 0x30)" "${at_0x30[$1]}"
}

reloads() {
	local layout

	defer model-control reload "$RIG_LAYOUT"
	for layout in fork upstream; do
		model-control reload "$layout"
		has_layout "$layout"
	done
}

peer_knows_shell() {
	[[ $(peer ip neighbour show "$SHELL_IP") == *$SHELL_MAC* ]]
}

answers_arp() {
	peer ip route add "$SHELL_IP" dev eth0
	defer peer ip route delete "$SHELL_IP" dev eth0
	peer ip neighbour replace "$SHELL_IP" dev eth0 managed
	defer peer ip neighbour delete "$SHELL_IP" dev eth0
	wait_until peer_knows_shell
	expect_ge "$(($(read_bar 4 0x30c)))" 1 "ARP frames sent"
}

add_case "it has an Alveo's ids, BARs and vectors" enumerates
add_case "it starts in the layout of the rig" has_layout "$RIG_LAYOUT"
add_case "it can be reloaded in either layout" reloads
add_case "the shell answers the peer's ARP by itself" answers_arp
run_cases
