#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Has torchrun start torch_ranks.py, with two ranks in each guest or four on mock verbs. It leaves
# an NFS server running, so it needs a boot of its own.
set -euo pipefail

EXPORT=/run/export
SHARED=/run/shared

# Debian's PyTorch lacks libuv, without which the launchers themselves can meet only in a file.
export USE_LIBUV=0 TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 OMP_NUM_THREADS=1
export PYTHONWARNINGS=ignore::FutureWarning
launch=(torchrun --rdzv-backend c10d --rdzv-conf store_type=file --monitor-interval 5)
ranks=$(dirname "$0")/torch_ranks.py

if [[ $RIG == mock ]]; then
	export GLOO_SOCKET_IFNAME=lo
	exec "${launch[@]}" --nproc-per-node 4 --local-addr 127.0.0.1 "$ranks"
fi

# A lock on a file in the checkout holds only within one guest.
share_folder() {
	modprobe nfsd
	mount -t nfsd nfsd /proc/fs/nfsd
	mount -t tmpfs --mkdir export "$EXPORT"
	mount -t rpc_pipefs --mkdir pipes /run/rpc_pipefs
	exportfs -o rw,fsid=0,no_root_squash "$LOCAL_V4:$EXPORT" "$REMOTE_V4:$EXPORT"
	# This tells the server that it had no clients, which spares its grace period.
	nfsdcld --pipefsdir /run/rpc_pipefs --storagedir "$EXPORT/clients"
	rpc.mountd --no-nfs-version 3 --no-udp --no-tcp
	rpc.nfsd --no-nfs-version 3 2
	mount -t nfs4 --mkdir "$LOCAL_V4:/" "$SHARED"
	peer mount -t nfs4 --mkdir "$LOCAL_V4:/" "$SHARED"
}

unmount() {
	peer umount --lazy "$SHARED"
	umount --lazy "$SHARED"
}

share_folder >&2
trap unmount EXIT
export GLOO_SOCKET_IFNAME=eth0
launch+=(--nnodes 2 --nproc-per-node 2 --rdzv-endpoint "$SHARED/rendezvous")
peer "${launch[@]}" --local-addr b "$ranks" </dev/null &
"${launch[@]}" --local-addr a "$ranks"
wait $!
