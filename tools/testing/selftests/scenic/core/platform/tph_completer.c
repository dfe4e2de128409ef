// SPDX-License-Identifier: GPL-2.0
/* Makes the root ports on the first PCI bus claim to complete TPH requests, as QEMU's do not. */

#include <linux/bitfield.h>
#include <linux/module.h>
#include <linux/pci.h>

static struct pci_bus *root_bus;
static struct pci_ops *real_ops;
static struct pci_ops claiming_ops;

/* Where each function has Device Capabilities 2, or zero if it is no root port. */
static u16 devcap2[U8_MAX + 1];

static int claiming_read(struct pci_bus *bus, unsigned int devfn, int where, int size, u32 *value)
{
	int err = real_ops->read(bus, devfn, where, size, value);

	if (!err && bus == root_bus && devcap2[devfn] && where == devcap2[devfn])
		*value |= FIELD_PREP(PCI_EXP_DEVCAP2_TPH_COMP_MASK, PCI_TPH_REQ_TPH_ONLY);
	return err;
}

static int __init tph_completer_init(void)
{
	struct pci_dev *dev = NULL;

	root_bus = pci_find_bus(0, 0);
	if (!root_bus)
		return -ENODEV;

	for_each_pci_dev(dev)
		if (dev->bus == root_bus && pci_pcie_type(dev) == PCI_EXP_TYPE_ROOT_PORT)
			devcap2[dev->devfn] = pci_pcie_cap(dev) + PCI_EXP_DEVCAP2;

	real_ops = root_bus->ops;
	claiming_ops = *real_ops;
	claiming_ops.read = claiming_read;
	pci_bus_set_ops(root_bus, &claiming_ops);
	return 0;
}
module_init(tph_completer_init);

static void __exit tph_completer_exit(void)
{
	pci_bus_set_ops(root_bus, real_ops);
}
module_exit(tph_completer_exit);

MODULE_DESCRIPTION("TPH completer bit for the scenic selftests");
MODULE_LICENSE("GPL");
