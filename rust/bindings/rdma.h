/* SPDX-License-Identifier: GPL-2.0 */
#ifndef KEXT_RDMA_H
#define KEXT_RDMA_H

#include <linux/if_bridge.h>
#include <net/bonding.h>
#include <net/netlink.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/iter.h>
#include <rdma/rdma_netlink.h>
#include <rdma/restrack.h>
#include <rdma/uverbs_ioctl.h>

#ifdef __BINDGEN__
const __be16 KEXT_CONST_PMA_CLASS_PORT_INFO = IB_PMA_CLASS_PORT_INFO;
const __be16 KEXT_CONST_PMA_PORT_COUNTERS = IB_PMA_PORT_COUNTERS;
const __be16 KEXT_CONST_PMA_PORT_COUNTERS_EXT = IB_PMA_PORT_COUNTERS_EXT;
const __be16 KEXT_CONST_PMA_EXT_WIDTH_NOIETF = IB_PMA_CLASS_CAP_EXT_WIDTH_NOIETF;
#endif

#endif
