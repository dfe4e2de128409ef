// SPDX-License-Identifier: GPL-2.0
/* A legacy DCA provider for the first PCI root bus. The tag of CPU n is FIRST_TAG + n. */

#include <linux/bitmap.h>
#include <linux/dca.h>
#include <linux/module.h>
#include <linux/pci.h>

#define FIRST_TAG 0x40

static struct pci_dev *host_bridge;
static struct dca_provider *provider;

/* Each card has a bus of its own, whose number serves as its slot. The DCA core locks this. */
static DECLARE_BITMAP(requesters, U8_MAX + 1);

static int slot_of(struct device *dev)
{
	return to_pci_dev(dev)->bus->number;
}

static int add_requester(struct dca_provider *dca, struct device *dev)
{
	return __test_and_set_bit(slot_of(dev), requesters) ? -EEXIST : slot_of(dev);
}

static int remove_requester(struct dca_provider *dca, struct device *dev)
{
	return __test_and_clear_bit(slot_of(dev), requesters) ? slot_of(dev) : -ENODEV;
}

static int dev_managed(struct dca_provider *dca, struct device *dev)
{
	return test_bit(slot_of(dev), requesters);
}

static u8 get_tag(struct dca_provider *dca, struct device *dev, int cpu)
{
	return FIRST_TAG + cpu;
}

static const struct dca_ops ops = {
	.add_requester = add_requester,
	.remove_requester = remove_requester,
	.dev_managed = dev_managed,
	.get_tag = get_tag,
};

static int __init dca_provider_init(void)
{
	int err = -ENOMEM;

	host_bridge = pci_get_domain_bus_and_slot(0, 0, PCI_DEVFN(0, 0));
	if (!host_bridge)
		return -ENODEV;

	provider = alloc_dca_provider(&ops, 0);
	if (provider)
		err = register_dca_provider(provider, &host_bridge->dev);
	if (err) {
		free_dca_provider(provider);
		pci_dev_put(host_bridge);
	}
	return err;
}
module_init(dca_provider_init);

static void __exit dca_provider_exit(void)
{
	unregister_dca_provider(provider, &host_bridge->dev);
	WARN(!bitmap_empty(requesters, U8_MAX + 1), "a requester outlived its provider");
	free_dca_provider(provider);
	pci_dev_put(host_bridge);
}
module_exit(dca_provider_exit);

MODULE_DESCRIPTION("DCA provider for the scenic selftests");
MODULE_LICENSE("GPL");
