// SPDX-License-Identifier: GPL-2.0

#include "../bindings/rdma.h"

__kext_helper int kext_helper_ib_no_udata_io(struct ib_udata *udata)
{
	return ib_no_udata_io(udata);
}

__kext_helper struct uverbs_attr_bundle *
kext_helper_rdma_udata_to_uverbs_attr_bundle(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata);
}

__kext_helper u16 kext_helper_rdma_get_udp_sport(u32 flow_label, u32 local, u32 remote)
{
	return rdma_get_udp_sport(flow_label, local, remote);
}

__kext_helper enum ib_mtu kext_helper_iboe_get_mtu(int mtu)
{
	return iboe_get_mtu(mtu);
}

__kext_helper struct net_device *kext_helper_gid_attr_ndev_rcu(const struct ib_gid_attr *attr)
{
	return rcu_dereference(attr->ndev);
}

__kext_helper struct net_device *kext_helper_gid_attr_port_ndev_rcu(const struct ib_gid_attr *attr)
{
	return rcu_dereference(attr->device->port_data[attr->port_num].netdev);
}

__kext_helper u16 kext_helper_vlan_dev_vlan_id(const struct net_device *dev)
{
	return vlan_dev_vlan_id(dev);
}

__kext_helper __be16 kext_helper_vlan_dev_vlan_proto(const struct net_device *dev)
{
	return vlan_dev_vlan_proto(dev);
}

__kext_helper int kext_helper_bond_mode(struct net_device *dev)
{
	return BOND_MODE((struct bonding *)netdev_priv(dev));
}

__kext_helper struct net_device *kext_helper_bond_active_slave_rcu(struct net_device *dev)
{
	return bond_option_active_slave_get_rcu(netdev_priv(dev));
}

/* Calls a function of the bridge's module without depending on that, or else gives @absent. */
#define bridge_call(absent, function, ...) ({			\
	typeof(&function) found = symbol_get(function);		\
	int result = absent;					\
								\
	if (found) {						\
		result = found(__VA_ARGS__);			\
		symbol_put(function);				\
	}							\
	result;							\
})

__kext_helper bool kext_helper_br_vlan_enabled(const struct net_device *dev)
{
	return bridge_call(false, br_vlan_enabled, dev);
}

__kext_helper int kext_helper_br_vlan_get_proto(const struct net_device *dev, u16 *protocol)
{
	return bridge_call(-EINVAL, br_vlan_get_proto, dev, protocol);
}

__kext_helper int kext_helper_br_vlan_get_pvid_rcu(const struct net_device *dev, u16 *vlan)
{
	return bridge_call(-EINVAL, br_vlan_get_pvid_rcu, dev, vlan);
}

__kext_helper int kext_helper_br_vlan_get_info_rcu(const struct net_device *dev, u16 vlan,
						   struct bridge_vlan_info *info)
{
	return bridge_call(-EINVAL, br_vlan_get_info_rcu, dev, vlan, info);
}

__kext_helper struct ib_umem *kext_helper_ib_umem_get_va(struct ib_device *device,
							 unsigned long address, size_t size,
							 int access)
{
	return ib_umem_get_va(device, address, size, access);
}

__kext_helper void kext_helper___rdma_umem_block_iter_start(struct ib_block_iter *iter,
							    struct ib_umem *umem,
							    unsigned long block_size)
{
	__rdma_umem_block_iter_start(iter, umem, block_size);
}

__kext_helper bool kext_helper___rdma_umem_block_iter_next(struct ib_block_iter *iter)
{
	return __rdma_umem_block_iter_next(iter);
}

__kext_helper dma_addr_t kext_helper_rdma_block_iter_dma_address(struct ib_block_iter *iter)
{
	return rdma_block_iter_dma_address(iter);
}

__kext_helper pgprot_t kext_helper_pgprot_noncached(pgprot_t prot)
{
	return pgprot_noncached(prot);
}

__kext_helper struct nlattr *kext_helper_nla_nest_start(struct sk_buff *skb, int type)
{
	return nla_nest_start(skb, type);
}

__kext_helper int kext_helper_nla_nest_end(struct sk_buff *skb, struct nlattr *start)
{
	return nla_nest_end(skb, start);
}

__kext_helper int kext_helper_list_empty(const struct list_head *head)
{
	return list_empty(head);
}

__kext_helper pgprot_t kext_helper_pgprot_writecombine(pgprot_t prot)
{
	return pgprot_writecombine(prot);
}

__kext_helper struct ib_ucontext *
kext_helper_ib_uverbs_get_ucontext(const struct uverbs_attr_bundle *bundle)
{
	return ib_uverbs_get_ucontext(bundle);
}

static const struct uverbs_attr_def *const uhw_attributes[] = { UVERBS_ATTR_UHW() };

__kext_helper const struct uverbs_attr_def *const *kext_helper_uverbs_uhw_attributes(void)
{
	return uhw_attributes;
}
