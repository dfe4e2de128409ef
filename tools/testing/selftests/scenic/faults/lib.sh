# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# The load under which faults strike guest A of rig pair, and the checks that follow.

# shellcheck source=../rdma/storage.sh
. "$(dirname "${BASH_SOURCE[0]}")/../rdma/storage.sh"

# Recovery includes the timeouts of NVMe and of the stack, on a kernel that may be very slow.
WAIT_SECONDS=120
IPERF3_PORT=5201
PERFTEST_PORT=18515
DISK_BYTES=$((1 << 20))
# iperf3 and fio make up for lost time, so a rate that the guest cannot keep would take all of it.
TCP_RATE=2M DISK_IOPS=20 ACCOUNTANT_PAUSE_MS=20
[[ $RIG_KERNEL != debug ]] || TCP_RATE=40K DISK_IOPS=2 ACCOUNTANT_PAUSE_MS=250 POLL_SECONDS=0.7

declare -A load

# Each block always gets the same content, made of its offset. So the disk can be checked wherever
# a fault has cut a job off.
patterned_fio() {
	fio --name=pattern --filename="$NVME_DISK" --size=$DISK_BYTES --bs=16k --ioengine=libaio --iodepth=4 \
		--direct=1 --verify=pattern --verify_pattern='"scenic"%o' --verify_fatal=1 \
		--verify_state_save=0 --thread --clocksource=clock_gettime --output=/dev/null "$@"
}

has_controller() { [[ -e /sys/class/nvme/nvme0 ]]; }
controller_is_live() { [[ $(cat /sys/class/nvme/nvme0/state 2>/dev/null) == live ]]; }
controller_has_settled() { ! has_controller || controller_is_live; }

connect_disk() { connect_nvme here reconnect_delay=1,ctrl_loss_tmo=-1,keep_alive_tmo=15; }

reads_served() { (($(rdma_counter rx_reads) > $1)); }
sends_on_port() { ss -Hti dport = "$1" | grep -qE 'bytes_acked:[0-9]{5}'; }
writes_served() { (($(rdma_counter rx_writes peer) > $1 + 100)); }

# Starts iperf3, perftest, NVMe-oF and the accountant, and waits until all are under way.
start_load() {
	local write_bw=(ib_write_bw -F -s 4096 -t 2 --run_infinitely) reads writes

	use_network ipv4
	serve_nvme peer
	peer iperf3 --server --one-off &>/dev/null &
	load[iperf3_server]=$!
	peer "${write_bw[@]}" &>/dev/null &
	load[perftest_server]=$!
	connect_disk
	patterned_fio --rw=write --do_verify=0

	reads=$(rdma_counter rx_reads) writes=$(rdma_counter rx_writes peer)
	# A disk that is being removed reads as empty. With libaio fio would then verify a stale buffer.
	patterned_fio --ioengine=psync --iodepth=1 --rw=randwrite --loops=1000000 \
		--rate_iops=$DISK_IOPS 2>"$SCRATCH/fio" &
	load[fio]=$!
	VERBS_ADDRESS=$LOCAL_V4 build/selftests/verbs/accountant $ACCOUNTANT_PAUSE_MS >"$SCRATCH/accountant" &
	load[accountant]=$!
	wait_until listens $IPERF3_PORT peer
	iperf3 --client "$REMOTE_V4" --time 3600 --length 4K --bitrate $TCP_RATE &>/dev/null &
	load[iperf3]=$!
	wait_until grep -q busy "$SCRATCH/accountant"
	wait_until reads_served "$reads"
	wait_until sends_on_port $IPERF3_PORT

	# It polls, and would take half of the guest's one processor.
	wait_until listens $PERFTEST_PORT peer
	"${write_bw[@]}" "$REMOTE_V4" &>/dev/null &
	load[perftest]=$!
	wait_until writes_served "$writes"
	renice 19 "${load[perftest]}" >/dev/null
}

has_ended() { ! kill -0 "$1" 2>/dev/null; }

# stop_job NAME: fails if the job hangs. Its status is left for `wait`.
stop_job() {
	pkill --parent "${load[$1]}" || true
	kill "${load[$1]}" 2>/dev/null || true
	wait_until has_ended "${load[$1]}"
}

stop_load() {
	local job

	for job in "${!load[@]}"; do
		stop_job "$job"
	done
	if grep -E '^verify:|^fio: (got pattern|bad pattern)' "$SCRATCH/fio"; then
		fail "fio read damaged data"
	fi
	[[ -z ${load[accountant]:-} ]] || wait "${load[accountant]}" || fail "the accounts are wrong"
	load=()
}

# expect_intact_disk FAULT: NVMe reconnects by itself, unless the driver has let go of the card.
expect_intact_disk() {
	wait_until controller_has_settled
	[[ ! $1 =~ ^(dead_card|unbinding|rebind)$ ]] || has_controller || connect_disk
	has_controller || fail "the controller has been deleted"
	patterned_fio --rw=read
}

has_gid() { gid_index "$LOCAL_V4" &>/dev/null; }

expect_recovery() {
	wait_until has_gid
	wait_until health_is state healthy
	expect_service
}

# Needs the debug kernel.
expect_no_leaks() {
	defer restore_rig
	rmmod scenic
	# An object is reported only if two scans find it unreferenced and unchanged.
	echo scan >"$DEBUGFS/kmemleak"
	echo scan >"$DEBUGFS/kmemleak"
	expect_eq "$(<"$DEBUGFS/kmemleak")" "" "kmemleak's report"
	expect_eq "$(grep -c "$CARD" "$DEBUGFS/dma-api/dump" || true)" 0 "DMA mappings"
}

add_leak_case() {
	[[ $RIG_KERNEL != debug ]] || add_case "no memory or DMA mapping is left" expect_no_leaks
}
