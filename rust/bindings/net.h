/* SPDX-License-Identifier: GPL-2.0 */
#ifndef KEXT_NET_H
#define KEXT_NET_H

#include <linux/bpf.h>
#include <linux/bpf_trace.h>
#include <linux/dim.h>
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/filter.h>
#include <linux/if_vlan.h>
#include <linux/netdevice.h>
#include <linux/rtnetlink.h>
#include <linux/tcp.h>
#include <net/dcbnl.h>
#include <net/netdev_queues.h>
#include <net/page_pool/helpers.h>
#include <net/xdp.h>

#ifdef __BINDGEN__
const netdev_features_t KEXT_CONST_NET_FEATURES_GSO = NETIF_F_GSO_MASK;
const netdev_features_t KEXT_CONST_NET_FEATURES_CSUM = NETIF_F_CSUM_MASK;
const netdev_features_t KEXT_CONST_NET_FEATURES_TUNNELS = NETIF_F_GSO_ENCAP_ALL;
const u32 KEXT_CONST_NET_MAX_SKB_FRAGS = MAX_SKB_FRAGS;
const u32 KEXT_CONST_NET_RX_HEADROOM = XDP_PACKET_HEADROOM + NET_IP_ALIGN;
const u32 KEXT_CONST_NET_RX_TAILROOM = SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
const u32 KEXT_CONST_NET_PP_MAP_AND_SYNC = PP_FLAG_DMA_MAP | PP_FLAG_DMA_SYNC_DEV;
const gfp_t KEXT_CONST_NET_GFP_NAPI = GFP_ATOMIC | __GFP_NOWARN;
const gfp_t KEXT_CONST_NET_GFP_PREFILL = GFP_KERNEL | __GFP_NOWARN | __GFP_RETRY_MAYFAIL;
const gfp_t KEXT_CONST_NET_XA_FLAGS_LOCK_BH = XA_FLAGS_LOCK_BH;
const gfp_t KEXT_CONST_NET_XA_FLAGS_LOCK_ANY = XA_FLAGS_LOCK_BH | XA_FLAGS_LOCK_IRQ;
const u32 KEXT_CONST_NET_XDP_FEATURES = NETDEV_XDP_ACT_BASIC | NETDEV_XDP_ACT_REDIRECT |
	NETDEV_XDP_ACT_RX_SG | NETDEV_XDP_ACT_NDO_XMIT | NETDEV_XDP_ACT_NDO_XMIT_SG;
const u32 KEXT_CONST_NET_COALESCE_PARAMS = ETHTOOL_COALESCE_USECS | ETHTOOL_COALESCE_MAX_FRAMES |
	ETHTOOL_COALESCE_USE_ADAPTIVE_RX;
#endif

#endif
