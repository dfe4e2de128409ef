#!/bin/bash
# SPDX-License-Identifier: MIT
# NFS 4.2 over RDMA, with the peer as server.
# shellcheck source=storage.sh
. "$(dirname "$0")/storage.sh"

NFS_PORT=20049
EXPORT=/run/export
PIPES=/run/rpc_pipefs

serve_nfs() {
	peer modprobe -a nfsd rpcrdma
	peer mount -t nfsd nfsd /proc/fs/nfsd
	defer peer umount --lazy /proc/fs/nfsd
	peer mount -t tmpfs --mkdir export "$EXPORT"
	defer peer umount --lazy "$EXPORT"
	peer exportfs -o rw,fsid=0,insecure,no_root_squash "$LOCAL_V4:$EXPORT"
	defer peer exportfs -ua
	peer mount -t rpc_pipefs --mkdir pipes "$PIPES"
	defer peer umount --lazy "$PIPES"
	# This tells the server that it had no clients, which spares its grace period.
	peer nfsdcld --foreground --pipefsdir "$PIPES" --storagedir "$EXPORT"/clients &
	peer rpc.mountd --foreground --no-nfs-version 3 --no-udp --no-tcp 2>/dev/null &
	# RDMA is the only transport.
	peer "cd /proc/fs/nfsd && echo -3 >versions && echo rdma $NFS_PORT >portlist && echo 2 >threads"
	defer peer 'echo 0 >/proc/fs/nfsd/threads'
}

unmount() {
	! mountpoint -q "$1" || umount --force "$1"
}

carries_files() {
	local mount=$SCRATCH/mount

	serve_nfs
	modprobe -a rpcrdma nfsv4
	mount -t nfs --mkdir -o vers=4.2,proto=rdma,port="$NFS_PORT",soft "$REMOTE_V4:/" "$mount"
	defer unmount "$mount"
	note_counters
	verify here "$mount/blocks"
	expect_verified_by_rdma
	expect_counted rx_reads 1
	expect_counted rx_writes 1

	# A length that is no multiple of four needs padding, on the wire and in RPC.
	head -c 1000003 /dev/urandom >"$SCRATCH/file"
	cp "$SCRATCH/file" "$mount/file"
	peer cmp - "$EXPORT"/file <"$SCRATCH/file"

	verify_through_reset here "$mount/blocks"

	# Without its daemons, which end with the case, the server is slow to forget a client.
	umount "$mount"
}

add_case "NFS over RDMA, also through a reset" carries_files
run_cases
