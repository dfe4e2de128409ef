// SPDX-License-Identifier: MIT
/* Gives the frames of xsk.py to the AF_XDP socket of their queue, and all others to the stack. */

#include <linux/bpf.h>
#include <linux/if_ether.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} scenic_sockets SEC(".maps");

SEC("xdp")
int to_socket(struct xdp_md *frame)
{
	struct ethhdr *eth = (void *)(long)frame->data;

	if ((void *)(eth + 1) > (void *)(long)frame->data_end ||
	    eth->h_proto != bpf_htons(ETH_P_802_EX1))
		return XDP_PASS;
	return bpf_redirect_map(&scenic_sockets, frame->rx_queue_index, XDP_DROP);
}

char _license[] SEC("license") = "Dual MIT/GPL";
