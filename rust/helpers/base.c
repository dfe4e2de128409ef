// SPDX-License-Identifier: GPL-2.0

#include "../bindings/base.h"

__kext_helper int kext_helper_dev_to_node(struct device *dev)
{
	return dev_to_node(dev);
}

/* Each module links its own copy. */
__kext_helper struct mutex *kext_helper_module_mutex(bool is_inner)
{
	static DEFINE_MUTEX(register_sequence);
	static DEFINE_MUTEX(register_access);

	return is_inner ? &register_access : &register_sequence;
}

__kext_helper void kext_helper_dev_dbg(const struct device *dev, const void *rust_arguments)
{
	dev_dbg(dev, "%pA", rust_arguments);
}

__kext_helper const struct cpumask *kext_helper_cpumask_of(unsigned int cpu)
{
	return cpumask_of(cpu);
}

__kext_helper unsigned int kext_helper_cpumask_first_and(const struct cpumask *a,
							 const struct cpumask *b)
{
	return cpumask_first_and(a, b);
}

__kext_helper unsigned int kext_helper_cpumask_local_spread(unsigned int i, int node)
{
	return cpumask_local_spread(i, node);
}

__kext_helper unsigned int kext_helper_num_online_cpus(void)
{
	return num_online_cpus();
}

__kext_helper const struct cpumask *kext_helper_irq_get_effective_affinity_mask(unsigned int irq)
{
	return irq_get_effective_affinity_mask(irq);
}

__kext_helper int kext_helper_pcie_enable_tph(struct pci_dev *pdev, int mode)
{
	return pcie_enable_tph(pdev, mode);
}

__kext_helper void kext_helper_pcie_disable_tph(struct pci_dev *pdev)
{
	pcie_disable_tph(pdev);
}

__kext_helper int kext_helper_pcie_tph_get_cpu_st(struct pci_dev *pdev, enum tph_mem_type type,
						  unsigned int cpu, u16 *tag)
{
	return pcie_tph_get_cpu_st(pdev, type, cpu, tag);
}

__kext_helper struct pci_dev *kext_helper_pci_p2pmem_find(struct device *client)
{
	return pci_p2pmem_find(client);
}

__kext_helper void *kext_helper_page_address(const struct page *page)
{
	return page_address(page);
}

__kext_helper int kext_helper_security_locked_down(enum lockdown_reason what)
{
	return security_locked_down(what);
}

__kext_helper bool kext_helper_in_hardirq(void)
{
	return in_hardirq();
}

__kext_helper bool kext_helper_irqs_disabled(void)
{
	return irqs_disabled();
}

/* The device must be bound, since its domain can be replaced at other times. */
__kext_helper bool kext_helper_device_has_dma_domain(struct device *dev)
{
#ifdef CONFIG_IOMMU_API
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	return domain && iommu_is_dma_domain(domain);
#else
	return false;
#endif
}

#include "../series/helpers.c"
