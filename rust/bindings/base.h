/* SPDX-License-Identifier: GPL-2.0 */
#ifndef KEXT_BASE_H
#define KEXT_BASE_H

#include <crypto/sha2.h>
#include <linux/dca.h>
#include <linux/firmware.h>
#include <linux/interrupt.h>
#include <linux/iommu.h>
#include <linux/irq.h>
#include <linux/pci.h>
#include <linux/pci-p2pdma.h>
#include <linux/pci-tph.h>
#include <linux/security.h>
#include <linux/version.h>
#include <net/devlink.h>

#ifdef __BINDGEN__
const int KEXT_CONST_PCI_BUS_MEM_WINDOW = PCI_BRIDGE_MEM_WINDOW - PCI_BRIDGE_RESOURCES;
const int KEXT_CONST_PCI_BUS_PREF_MEM_WINDOW = PCI_BRIDGE_PREF_MEM_WINDOW - PCI_BRIDGE_RESOURCES;
#endif

#endif
