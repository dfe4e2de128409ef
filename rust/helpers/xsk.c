// SPDX-License-Identifier: GPL-2.0

#include "../bindings/net.h"

/* Even those that are functions are wrapped, since a kernel without AF_XDP has them inline. */

__kext_helper int kext_helper_xsk_pool_dma_map(struct xsk_buff_pool *pool, struct device *dev)
{
	return xsk_pool_dma_map(pool, dev, 0);
}

__kext_helper void kext_helper_xsk_pool_dma_unmap(struct xsk_buff_pool *pool)
{
	xsk_pool_dma_unmap(pool, 0);
}

__kext_helper u32 kext_helper_xsk_pool_get_rx_frame_size(struct xsk_buff_pool *pool)
{
	return xsk_pool_get_rx_frame_size(pool);
}

__kext_helper void
kext_helper_xsk_pool_set_rxq_info(struct xsk_buff_pool *pool, struct xdp_rxq_info *rxq)
{
	xsk_pool_set_rxq_info(pool, rxq);
}

__kext_helper bool kext_helper_xsk_uses_need_wakeup(struct xsk_buff_pool *pool)
{
	return xsk_uses_need_wakeup(pool);
}

__kext_helper void kext_helper_xsk_set_rx_need_wakeup(struct xsk_buff_pool *pool)
{
	xsk_set_rx_need_wakeup(pool);
}

__kext_helper void kext_helper_xsk_clear_rx_need_wakeup(struct xsk_buff_pool *pool)
{
	xsk_clear_rx_need_wakeup(pool);
}

__kext_helper void kext_helper_xsk_set_tx_need_wakeup(struct xsk_buff_pool *pool)
{
	xsk_set_tx_need_wakeup(pool);
}

__kext_helper struct xdp_buff *kext_helper_xsk_buff_alloc(struct xsk_buff_pool *pool)
{
	return xsk_buff_alloc(pool);
}

__kext_helper void kext_helper_xsk_buff_free(struct xdp_buff *xdp)
{
	xsk_buff_free(xdp);
}

__kext_helper dma_addr_t kext_helper_xsk_buff_xdp_get_dma(struct xdp_buff *xdp)
{
	return xsk_buff_xdp_get_dma(xdp);
}

__kext_helper void kext_helper_xsk_buff_set_size(struct xdp_buff *xdp, u32 size)
{
	xsk_buff_set_size(xdp, size);
}

__kext_helper void kext_helper_xsk_buff_dma_sync_for_cpu(struct xdp_buff *xdp)
{
	xsk_buff_dma_sync_for_cpu(xdp);
}

__kext_helper dma_addr_t kext_helper_xsk_buff_raw_get_dma(struct xsk_buff_pool *pool, u64 addr)
{
	return xsk_buff_raw_get_dma(pool, addr);
}

__kext_helper void
kext_helper_xsk_buff_raw_dma_sync_for_device(struct xsk_buff_pool *pool, dma_addr_t dma,
					     size_t size)
{
	xsk_buff_raw_dma_sync_for_device(pool, dma, size);
}

__kext_helper bool kext_helper_xsk_tx_peek_desc(struct xsk_buff_pool *pool, struct xdp_desc *desc)
{
	return xsk_tx_peek_desc(pool, desc);
}

__kext_helper void kext_helper_xsk_tx_release(struct xsk_buff_pool *pool)
{
	xsk_tx_release(pool);
}

__kext_helper void kext_helper_xsk_tx_completed(struct xsk_buff_pool *pool, u32 count)
{
	xsk_tx_completed(pool, count);
}
