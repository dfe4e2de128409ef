#!/bin/bash
# SPDX-License-Identifier: MIT
# SCSI over RDMA, as iSER and as SRP, from the kernel's target in the peer. It needs open-iscsi.
# shellcheck source=../rdma/storage.sh
. "$(dirname "$0")/../rdma/storage.sh"

SCSI_TARGET=$(realpath "$(dirname "$0")/scsi-target")
IQN=iqn.2026-01.org.example:scenic
ISER_PORT=3260
SRP_PORT=5555

# serve ARGUMENT...: until the case ends.
serve() {
	peer "$SCSI_TARGET" up "$@"
	defer peer "$SCSI_TARGET" down "$@"
}

has_disk() {
	disk=$(compgen -G '/dev/sd?')
}

has_no_disk() {
	! has_disk
}

# The target READs what is written, and WRITEs what is read.
verify_disk() {
	wait_until has_disk
	note_counters
	verify here "$disk"
	expect_verified_by_rdma
	expect_counted rx_reads 1
	expect_counted rx_writes 1
}

iser() {
	local node=(iscsiadm --mode node --targetname "$IQN" --portal "$REMOTE_V4:$ISER_PORT"
		--interface iser)

	serve iser "$IQN" "$REMOTE_V4" "$ISER_PORT"
	modprobe -a ib_iser sd_mod
	echo "InitiatorName=$IQN:initiator" >/etc/iscsi/initiatorname.iscsi
	iscsid
	defer iscsiadm --killiscsid 0
	"${node[@]}" --op new
	defer "${node[@]}" --op delete
	"${node[@]}" --login
	defer wait_until has_no_disk
	defer "${node[@]}" --logout
	verify_disk
}

srp() {
	local guid own_guid

	guid=$(peer 'cat /sys/class/infiniband/*/node_guid' | tr -d :)
	own_guid=$(cat /sys/class/infiniband/*/node_guid | tr -d :)
	serve srp "0x0000000000000000$own_guid" "$REMOTE_V4" "$SRP_PORT"
	modprobe -a ib_srp sd_mod
	echo "id_ext=$guid,ioc_guid=$guid,dest=$REMOTE_V4:$SRP_PORT,ch_count=1" |
		tee /sys/class/infiniband_srp/*/add_target
	defer wait_until has_no_disk
	defer sh -c 'echo 1 | tee /sys/class/srp_remote_ports/*/delete'
	verify_disk
}

add_case "iSER" iser
add_case "SRP" srp
run_cases
