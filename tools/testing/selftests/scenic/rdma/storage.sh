# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# NVMe over RDMA between the two ends, and the job that checks a disk or a file.

# shellcheck source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=../core/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../core/lib.sh"

NQN=nqn.2026-01.org.example:scenic
NVME_PORT=4420
NVME_DISK=/dev/nvme0n1
VERIFIED_BYTES=$((4 << 20))

# serve_nvme SIDE [NVMET_RDMA_PARAMETER...]: until the case ends. Call use_network first.
serve_nvme() {
	"$1" "$RDMA_TESTS/nvme-target" up $NQN "${address[$1]}" $NVME_PORT "${@:2}"
	defer "$1" "$RDMA_TESTS/nvme-target" down $NQN
}

# connect_nvme SIDE [FABRICS_OPTIONS]: makes $NVME_DISK appear there until the case ends.
connect_nvme() {
	local target=${address[$(other "$1")]}

	"$1" modprobe nvme_rdma
	echo "transport=rdma,traddr=$target,trsvcid=$NVME_PORT,nqn=$NQN,queue_size=32${2:+,$2}" |
		"$1" tee /dev/nvme-fabrics >/dev/null
	defer "$1" sh -c 'cd /sys/class/nvme && { ! test -e nvme0 || echo 1 >nvme0/delete_controller; }'
	wait_until "$1" test -b $NVME_DISK
}

# verify SIDE FILE [FIO_OPTION...]: writes blocks of many sizes at random, then reads and checks them.
verify() {
	"$1" fio --name=verify --filename="$2" --size=$VERIFIED_BYTES --rw=randwrite --bsrange=4k-256k \
		--ioengine=libaio --iodepth=16 --direct=1 --verify=crc32c --verify_fatal=1 \
		--verify_state_save=0 --thread --clocksource=clock_gettime --output=/dev/null "${@:3}"
}

# Call note_counters first.
verify_is_under_way() {
	(($(counted rx_bytes) > VERIFIED_BYTES / 4))
}

# has_verified_again JOB: it has written and read everything since note_counters. fio ends at its
# first error.
has_verified_again() {
	kill -0 "$1" || fail "fio has failed"
	(($(counted rx_bytes) > 2 * VERIFIED_BYTES && $(counted tx_bytes) > 2 * VERIFIED_BYTES))
}

# verify_through_reset SIDE FILE: the card here is reset while `verify` runs, which must not notice.
verify_through_reset() {
	local WAIT_SECONDS=$((2 * WAIT_SECONDS)) job

	note_counters
	verify "$1" "$2" --loops=1000000 &
	job=$!
	wait_until verify_is_under_way
	reset_function
	note_counters
	wait_until has_verified_again "$job"
	pkill -KILL --parent "$job"
	wait "$job" 2>/dev/null || true
}

# The card here carried what `verify` wrote and read.
expect_verified_by_rdma() {
	expect_counted tx_bytes $VERIFIED_BYTES
	expect_counted rx_bytes $VERIFIED_BYTES
	expect_clean_wire
}
