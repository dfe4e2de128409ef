#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Usage: churn.sh CONNECTIONS
#
# Connections that are opened and closed leave nothing behind.
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

CONNECTIONS=$1
PORT=7175
WARM_UP=20
# Caches move the figure by some hundreds of KiB. A page lost for each of 1,000 connections is 4,000.
SLACK_KIB=2000

churn() {
	peer build/selftests/rdma/churn server "$REMOTE_V4" "$PORT" "$1" &
	wait_until listens "$PORT" peer
	build/selftests/rdma/churn client "$REMOTE_V4" "$PORT" "$1"
	wait $!
}

# The memory that is neither free, nor a process's, nor a cache that the kernel can give up.
kernel_kib() {
	echo 3 >/proc/sys/vm/drop_caches
	echo 1 >/proc/sys/vm/stat_refresh
	awk '$1 == "MemTotal:" { used += $2 }
	     $1 ~ /^(MemFree|Cached|AnonPages|SReclaimable):/ { used -= $2 }
	     $1 == "count:" { used -= 4 * $2 }
	     END { print used }' /proc/meminfo /proc/zoneinfo
}

kernel_has_at_most() {
	(($(kernel_kib) <= $1))
}

leaves_nothing() {
	local idle before start

	idle=$(rdma resource show)
	churn "$WARM_UP"
	before=$(kernel_kib)
	note_counters
	start=$SECONDS
	churn "$CONNECTIONS"
	echo "$CONNECTIONS connections in $((SECONDS - start)) s"
	expect_counted tx_packets $((3 * CONNECTIONS))
	wait_until resources_are "$idle"
	wait_until kernel_has_at_most $((before + SLACK_KIB))
}

add_case "$CONNECTIONS connections leave nothing behind" leaves_nothing
run_cases
