// SPDX-License-Identifier: MIT
/*
 * Turns every ICMP packet round and redirects it to the interface that it came in on. The peer's
 * ping then answers itself, which shows that both packets came back whole.
 */

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

SEC("xdp.frags")
int reflect(struct xdp_md *frame)
{
	struct ethhdr *eth = (void *)(long)frame->data;
	struct iphdr *ip = (void *)(eth + 1);
	struct ethhdr arrived;
	__be32 source;

	if ((void *)(ip + 1) > (void *)(long)frame->data_end)
		return XDP_PASS;
	if (eth->h_proto != bpf_htons(ETH_P_IP) || ip->protocol != IPPROTO_ICMP)
		return XDP_PASS;

	arrived = *eth;
	__builtin_memcpy(eth->h_dest, arrived.h_source, ETH_ALEN);
	__builtin_memcpy(eth->h_source, arrived.h_dest, ETH_ALEN);
	source = ip->saddr;
	ip->saddr = ip->daddr;
	ip->daddr = source;
	return bpf_redirect(frame->ingress_ifindex, 0);
}

char _license[] SEC("license") = "Dual MIT/GPL";
