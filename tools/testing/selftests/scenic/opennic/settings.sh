#!/bin/bash
# SPDX-License-Identifier: MIT
# What ethtool and XDP can do with OpenNIC, and what they are refused. It needs jumbo frames.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

BUILT=$CHECKOUT/build/selftests/net

carrier_follows_the_link() {
	defer model-control link up
	model-control link down
	wait_until attribute_is carrier 0
	expect_refusal "Link \(on/offline\)[[:space:]]+67" ethtool -t "$NETIF" online
	model-control link up
	wait_until has_carrier
	pings
}

fec() {
	defer wait_until has_carrier
	defer ethtool --set-fec "$NETIF" encoding auto
	defer model-control peer-fec on
	expect_match "$(ethtool --show-fec "$NETIF")" "Active FEC encoding: RS"
	model-control peer-fec off
	wait_until attribute_is carrier 0
	ethtool --set-fec "$NETIF" encoding off
	wait_until has_carrier
	pings
	expect_refusal "not supported" ethtool --set-fec "$NETIF" encoding baser
}

# group PATH: prints a value of the standard statistics.
group() { ethtool --json -S "$NETIF" --all-groups | jq ".[0]$1"; }
fec_blocks() { ethtool --json -I --show-fec "$NETIF" | jq ".[0].statistics.$1_blocks.total"; }

standard_statistics() {
	local jumbo='.rmon["rx-pktsNtoM"][-1].val' broadcast='["eth-mac"].BroadcastFramesReceivedOK'
	local frames broadcasts corrected

	frames=$(group "$jumbo") broadcasts=$(group "$broadcast") corrected=$(fec_blocks corrected)
	arrives 5 2000
	arrives 4 9500
	model-control fec-errors 7 0
	# The totals outlast the port's reset.
	ip link set "$NETIF" down
	bring_up
	expect_eq "$(group "$jumbo")" $((frames + 9)) "the jumbo frames"
	expect_ge "$(group "$broadcast")" $((broadcasts + 9)) "the broadcasts"
	expect_eq "$(fec_blocks corrected)" $((corrected + 7)) "the corrected blocks"
}

rss() {
	local key before

	use_queues 4
	defer ethtool -X "$NETIF" default
	key=$(printf '%02x:' {1..40})
	ethtool -X "$NETIF" weight 0 0 1 0 hkey "${key%:}"
	expect_match "$(ethtool -x "$NETIF")" "${key%:}.*function:[[:space:]]*Operation not supported"
	before=$(counter rx_queue_2_packets)
	ping -q -f -c 20 "$REMOTE_V4" >/dev/null
	expect_ge "$(counter rx_queue_2_packets)" $((before + 20)) "the frames of queue 2"
	expect_refusal "" ethtool -L "$NETIF" combined 2
	expect_refusal "Cannot set" ethtool -X "$NETIF" hfunc toeplitz
	expect_refusal "not supported" ethtool -X "$NETIF" context new
	expect_match "$(ethtool -n "$NETIF" rx-flow-hash tcp4)" "IP SA.*IP DA.*0 & 1.*2 & 3"
	expect_match "$(ethtool -n "$NETIF" rx-flow-hash tcp6)" None
	expect_refusal "not supported" ethtool -N "$NETIF" rx-flow-hash tcp4 sd
}

moderation() {
	local usecs

	defer ethtool -C "$NETIF" adaptive-rx on rx-usecs 8 rx-frames 64 tx-usecs 32
	ethtool -C "$NETIF" adaptive-rx off rx-usecs 100 rx-frames 50 tx-usecs 1000
	expect_eq "$(setting -c rx-usecs) $(setting -c rx-frames) $(setting -c tx-usecs)" "96 48 1000"
	for usecs in 250 0; do
		ethtool -C "$NETIF" rx-usecs "$usecs"
		expect_eq "$(setting -c rx-usecs)" "$usecs"
		ping -q -f -c 20 "$REMOTE_V4" >/dev/null
	done
	expect_refusal "at most 250" ethtool -C "$NETIF" rx-usecs 251
	expect_refusal "from 1 to 1000" ethtool -C "$NETIF" tx-usecs 0
	expect_refusal "timer" ethtool -C "$NETIF" tx-frames 8
}

limits() {
	keep_queues
	expect_refusal "power of two" ethtool -G "$NETIF" rx 1000
	expect_refusal "at least 128" ethtool -G "$NETIF" tx 64
	expect_refusal "maximum" ethtool -L "$NETIF" combined 9
	expect_refusal "not supported" ethtool -A "$NETIF" rx on
	ethtool -G "$NETIF" rx 4096 tx 4096
	arrives 4000 60
	ethtool -G "$NETIF" rx 128 tx 128
	ethtool -L "$NETIF" combined 8
	iperf --parallel 8 --reverse
}

# The long ping is received in three buffers, and sent from a copy.
xdp_redirect() {
	local before

	set_mtu 9000
	expect_refusal "multi-buffer" ip link set "$NETIF" xdpdrv \
		obj "$BUILT/upstream/tools/testing/selftests/net/lib/xdp_dummy.bpf.o" sec xdp
	defer ip link set "$NETIF" xdpdrv off
	ip link set "$NETIF" xdpdrv obj "$BUILT/reflect.bpf.o" sec xdp.frags
	before=$(counter rx_xdp_redirect)
	peer ping -q -c 1 -w "$WAIT_SECONDS" "$LOCAL_V4"
	peer ping -q -c 1 -w "$WAIT_SECONDS" -s 8972 "$LOCAL_V4"
	expect_ge "$(counter rx_xdp_redirect)" $((before + 4)) "frames redirected"
}

self_test() {
	expect_match "$(ethtool -t "$NETIF" offline)" "result is PASS"
	wait_until has_carrier
	pings
}

add_case "the carrier follows the link" carrier_follows_the_link
add_case "FEC must match the peer's" fec
add_case "the standard statistics" standard_statistics
add_case "RSS claims only what the shell does" rss
add_case "interrupt moderation" moderation
add_case "the limits of the queues" limits
add_case "XDP redirects frames of one buffer and of several" xdp_redirect
add_case "the offline self-test" self_test
run_cases
