// SPDX-License-Identifier: GPL-2.0

#include "../bindings/net.h"

#include "ptp.c"
#include "xsk.c"

__kext_helper bool kext_helper_netif_running(const struct net_device *dev)
{
	return netif_running(dev);
}

__kext_helper bool kext_helper_netif_carrier_ok(const struct net_device *dev)
{
	return netif_carrier_ok(dev);
}

__kext_helper void kext_helper_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

__kext_helper void kext_helper_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

__kext_helper void kext_helper_netdev_add_priv_flags(struct net_device *dev, u32 flags)
{
	dev->priv_flags |= flags;
}

__kext_helper void kext_helper_eth_hw_addr_set(struct net_device *dev, const u8 *addr)
{
	eth_hw_addr_set(dev, addr);
}

__kext_helper void kext_helper_eth_hw_addr_random(struct net_device *dev)
{
	eth_hw_addr_random(dev);
}

__kext_helper int kext_helper_dev_direct_xmit(struct sk_buff *skb, u16 queue)
{
	return dev_direct_xmit(skb, queue);
}

__kext_helper void kext_helper_local_bh_disable(void)
{
	local_bh_disable();
}

__kext_helper void kext_helper_local_bh_enable(void)
{
	local_bh_enable();
}

__kext_helper struct netdev_queue *
kext_helper_netdev_get_tx_queue(const struct net_device *dev, unsigned int index)
{
	return netdev_get_tx_queue(dev, index);
}

__kext_helper void kext_helper___netif_tx_lock(struct netdev_queue *txq, int cpu)
{
	__netif_tx_lock(txq, cpu);
}

__kext_helper void kext_helper___netif_tx_unlock(struct netdev_queue *txq)
{
	__netif_tx_unlock(txq);
}

__kext_helper void kext_helper_netif_tx_disable(struct net_device *dev)
{
	netif_tx_disable(dev);
}

__kext_helper bool kext_helper_netif_tx_queue_stopped(const struct netdev_queue *queue)
{
	return netif_tx_queue_stopped(queue);
}

__kext_helper void kext_helper_netif_tx_wake_all_queues(struct net_device *dev)
{
	netif_tx_wake_all_queues(dev);
}

/* The two macros below must read a ring's indices again after their barriers. */
#define free_slots(size, head, tail) ((size) - (READ_ONCE(*(head)) - smp_load_acquire(tail)))

__kext_helper int
kext_helper_netif_txq_try_stop(struct netdev_queue *txq, u32 size, const u32 *head, const u32 *tail,
			       u32 threshold)
{
	return netif_txq_try_stop(txq, free_slots(size, head, tail), threshold);
}

__kext_helper int
kext_helper_netif_txq_completed_wake(struct netdev_queue *txq, u32 packets, u32 bytes, u32 size,
				     const u32 *head, const u32 *tail, u32 threshold)
{
	return netif_txq_completed_wake(txq, packets, bytes, free_slots(size, head, tail),
					threshold);
}

__kext_helper void kext_helper_txq_trans_cond_update(struct netdev_queue *txq)
{
	txq_trans_cond_update(txq);
}

__kext_helper bool kext_helper_netdev_xmit_more(void)
{
	return netdev_xmit_more();
}

__kext_helper bool
kext_helper___netdev_tx_sent_queue(struct netdev_queue *txq, unsigned int bytes, bool more)
{
	return __netdev_tx_sent_queue(txq, bytes, more);
}

__kext_helper void kext_helper_netdev_tx_reset_queue(struct netdev_queue *txq)
{
	netdev_tx_reset_queue(txq);
}

__kext_helper bool kext_helper_napi_schedule(struct napi_struct *napi)
{
	return napi_schedule(napi);
}

__kext_helper gro_result_t
kext_helper_napi_gro_receive(struct napi_struct *napi, struct sk_buff *skb)
{
	return napi_gro_receive(napi, skb);
}

__kext_helper struct sk_buff *kext_helper_netdev_alloc_skb(struct net_device *dev, unsigned int len)
{
	return netdev_alloc_skb(dev, len);
}

__kext_helper void kext_helper_dev_kfree_skb_any(struct sk_buff *skb)
{
	dev_kfree_skb_any(skb);
}

__kext_helper void kext_helper_consume_skb(struct sk_buff *skb)
{
	consume_skb(skb);
}

__kext_helper void *
kext_helper_skb_put_data(struct sk_buff *skb, const void *data, unsigned int len)
{
	return skb_put_data(skb, data, len);
}

__kext_helper void kext_helper_skb_reset_mac_header(struct sk_buff *skb)
{
	skb_reset_mac_header(skb);
}

__kext_helper int kext_helper_skb_network_offset(const struct sk_buff *skb)
{
	return skb_network_offset(skb);
}

__kext_helper int kext_helper_skb_transport_offset(const struct sk_buff *skb)
{
	return skb_transport_offset(skb);
}

__kext_helper int kext_helper_skb_tcp_all_headers(const struct sk_buff *skb)
{
	return skb_tcp_all_headers(skb);
}

__kext_helper int kext_helper_skb_inner_network_offset(const struct sk_buff *skb)
{
	return skb_inner_network_offset(skb);
}

__kext_helper int kext_helper_skb_inner_transport_offset(const struct sk_buff *skb)
{
	return skb_inner_transport_offset(skb);
}

__kext_helper int kext_helper_skb_inner_tcp_all_headers(const struct sk_buff *skb)
{
	return skb_inner_tcp_all_headers(skb);
}

__kext_helper bool kext_helper_skb_encapsulation(const struct sk_buff *skb)
{
	return skb->encapsulation;
}

__kext_helper int kext_helper_skb_checksum_start_offset(const struct sk_buff *skb)
{
	return skb_checksum_start_offset(skb);
}

__kext_helper bool kext_helper_skb_vlan_tag_present(const struct sk_buff *skb)
{
	return skb_vlan_tag_present(skb);
}

__kext_helper u16 kext_helper_skb_vlan_tag_get(const struct sk_buff *skb)
{
	return skb_vlan_tag_get(skb);
}

__kext_helper void kext_helper___vlan_hwaccel_put_tag(struct sk_buff *skb, __be16 protocol, u16 tci)
{
	__vlan_hwaccel_put_tag(skb, protocol, tci);
}

__kext_helper netdev_features_t
kext_helper_vlan_features_check(struct sk_buff *skb, netdev_features_t features)
{
	return vlan_features_check(skb, features);
}

__kext_helper void kext_helper_skb_set_hash(struct sk_buff *skb, u32 hash, enum pkt_hash_types type)
{
	skb_set_hash(skb, hash, type);
}

__kext_helper void kext_helper_skb_tx_timestamp(struct sk_buff *skb)
{
	skb_tx_timestamp(skb);
}

__kext_helper bool kext_helper_skb_csum_is_partial(const struct sk_buff *skb)
{
	return skb->ip_summed == CHECKSUM_PARTIAL;
}

__kext_helper u16 kext_helper_skb_csum_offset(const struct sk_buff *skb)
{
	return skb->csum_offset;
}

__kext_helper void kext_helper_skb_set_protocol_field(struct sk_buff *skb, __be16 protocol)
{
	skb->protocol = protocol;
}

__kext_helper __be16 kext_helper_skb_protocol_field(const struct sk_buff *skb)
{
	return skb->protocol;
}

__kext_helper int kext_helper_pskb_trim_rcsum(struct sk_buff *skb, unsigned int len)
{
	return pskb_trim_rcsum(skb, len);
}

__kext_helper void kext_helper_skb_metadata_set(struct sk_buff *skb, u8 len)
{
	skb_metadata_set(skb, len);
}

__kext_helper void kext_helper_skb_record_rx_queue(struct sk_buff *skb, u16 queue)
{
	skb_record_rx_queue(skb, queue);
}

__kext_helper void *kext_helper_skb_put_zero(struct sk_buff *skb, unsigned int len)
{
	return skb_put_zero(skb, len);
}

__kext_helper void kext_helper_skb_set_csum_complete(struct sk_buff *skb, __wsum sum)
{
	skb->csum = sum;
	skb->ip_summed = CHECKSUM_COMPLETE;
}

__kext_helper void *kext_helper_skb_frag_address(const skb_frag_t *frag)
{
	return skb_frag_address(frag);
}

__kext_helper dma_addr_t kext_helper_skb_frag_dma_map(struct device *dev, const skb_frag_t *frag)
{
	return skb_frag_dma_map(dev, frag);
}

__kext_helper dma_addr_t
kext_helper_dma_map_single(struct device *dev, void *data, size_t size, enum dma_data_direction dir)
{
	return dma_map_single(dev, data, size, dir);
}

__kext_helper void
kext_helper_dma_unmap_single(struct device *dev, dma_addr_t addr, size_t size,
			     enum dma_data_direction dir)
{
	dma_unmap_single(dev, addr, size, dir);
}

__kext_helper void
kext_helper_dma_unmap_page(struct device *dev, dma_addr_t addr, size_t size,
			   enum dma_data_direction dir)
{
	dma_unmap_page(dev, addr, size, dir);
}

__kext_helper int kext_helper_dma_mapping_error(struct device *dev, dma_addr_t addr)
{
	return dma_mapping_error(dev, addr);
}

__kext_helper void
kext_helper_xdp_init_buff(struct xdp_buff *xdp, u32 frame_size, struct xdp_rxq_info *rxq)
{
	xdp_init_buff(xdp, frame_size, rxq);
}

__kext_helper void
kext_helper_xdp_prepare_buff(struct xdp_buff *xdp, unsigned char *start, int headroom, int len,
			     bool meta)
{
	xdp_prepare_buff(xdp, start, headroom, len, meta);
}

/* xdp_buff_add_frag() would join a fragment to the one before, beyond what XDP can handle. */
__kext_helper bool
kext_helper_xdp_buff_add_separate_frag(struct xdp_buff *xdp, netmem_ref netmem, u32 offset,
				       u32 size, u32 truesize)
{
	if (!__xdp_buff_add_frag(xdp, netmem, offset, size, truesize, false))
		return false;
	if (netmem_is_pfmemalloc(netmem))
		xdp_buff_set_frag_pfmemalloc(xdp);
	if (netmem_is_net_iov(netmem))
		xdp_buff_set_frag_unreadable(xdp);
	return true;
}

/* xdp_return_buff() needs the BPF context that only a poll is given. */
__kext_helper void kext_helper_xdp_return_buff_outside_poll(struct xdp_buff *xdp)
{
	struct bpf_net_context own, *context = bpf_net_ctx_set(&own);

	xdp_return_buff(xdp);
	bpf_net_ctx_clear(context);
}

__kext_helper bool kext_helper_xdp_buff_has_frags(const struct xdp_buff *xdp)
{
	return xdp_buff_has_frags(xdp);
}

__kext_helper unsigned int kext_helper_xdp_get_buff_len(const struct xdp_buff *xdp)
{
	return xdp_get_buff_len(xdp);
}

__kext_helper struct skb_shared_info *
kext_helper_xdp_get_shared_info_from_buff(const struct xdp_buff *xdp)
{
	return xdp_get_shared_info_from_buff(xdp);
}

__kext_helper struct xdp_frame *kext_helper_xdp_convert_buff_to_frame(struct xdp_buff *xdp)
{
	return xdp_convert_buff_to_frame(xdp);
}

__kext_helper bool kext_helper_xdp_frame_has_frags(const struct xdp_frame *frame)
{
	return xdp_frame_has_frags(frame);
}

__kext_helper struct skb_shared_info *
kext_helper_xdp_get_shared_info_from_frame(const struct xdp_frame *frame)
{
	return xdp_get_shared_info_from_frame(frame);
}

__kext_helper u32 kext_helper_bpf_prog_run_xdp(const struct bpf_prog *prog, struct xdp_buff *xdp)
{
	return bpf_prog_run_xdp(prog, xdp);
}

__kext_helper void
kext_helper_trace_xdp_exception(const struct net_device *dev, const struct bpf_prog *prog,
				u32 action)
{
	trace_xdp_exception(dev, prog, action);
}

__kext_helper void kext_helper_dim_init_work(struct dim *dim, work_func_t func)
{
	INIT_WORK(&dim->work, func);
}

__kext_helper void
kext_helper_dim_update_sample(u16 events, u64 packets, u64 bytes, struct dim_sample *sample)
{
	dim_update_sample(events, packets, bytes, sample);
}

__kext_helper u8 *kext_helper_ethtool_rxfh_context_key(struct ethtool_rxfh_context *ctx)
{
	return ethtool_rxfh_context_key(ctx);
}

__kext_helper u32 *kext_helper_ethtool_rxfh_context_indir(struct ethtool_rxfh_context *ctx)
{
	return ethtool_rxfh_context_indir(ctx);
}

__kext_helper void kext_helper_netdev_lock(struct net_device *dev)
{
	netdev_lock(dev);
}

__kext_helper void kext_helper_netdev_unlock(struct net_device *dev)
{
	netdev_unlock(dev);
}

__kext_helper void kext_helper_netif_tx_stop_queue(struct netdev_queue *txq)
{
	netif_tx_stop_queue(txq);
}

__kext_helper void
kext_helper_netif_napi_add_config_locked(struct net_device *dev, struct napi_struct *napi,
					 int (*poll)(struct napi_struct *, int), int index)
{
	netif_napi_add_config_locked(dev, napi, poll, index);
}

__kext_helper void kext_helper_skb_set_csum_unnecessary(struct sk_buff *skb)
{
	skb->ip_summed = CHECKSUM_UNNECESSARY;
}

__kext_helper void kext_helper_skb_set_encapsulation(struct sk_buff *skb)
{
	skb->encapsulation = 1;
}

__kext_helper void kext_helper_skb_set_inner_protocol(struct sk_buff *skb, __be16 protocol)
{
	skb_set_inner_protocol(skb, protocol);
}

__kext_helper void kext_helper_skb_set_inner_network_header(struct sk_buff *skb, int offset)
{
	skb_set_inner_network_header(skb, offset);
}

__kext_helper void kext_helper_skb_set_inner_transport_header(struct sk_buff *skb, int offset)
{
	skb_set_inner_transport_header(skb, offset);
}

__kext_helper void *kext_helper_netmem_address(netmem_ref netmem)
{
	return netmem_address(netmem);
}

__kext_helper dma_addr_t kext_helper_page_pool_get_dma_addr_netmem(netmem_ref netmem)
{
	return page_pool_get_dma_addr_netmem(netmem);
}

__kext_helper void kext_helper_page_pool_ref_netmem(netmem_ref netmem)
{
	page_pool_ref_netmem(netmem);
}

__kext_helper void
kext_helper_page_pool_put_full_netmem(struct page_pool *pool, netmem_ref netmem, bool direct)
{
	page_pool_put_full_netmem(pool, netmem, direct);
}

__kext_helper void
kext_helper_page_pool_dma_sync_netmem_for_cpu(const struct page_pool *pool, netmem_ref netmem,
					      u32 offset, u32 len)
{
	page_pool_dma_sync_netmem_for_cpu(pool, netmem, offset, len);
}
