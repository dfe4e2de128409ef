/* SPDX-License-Identifier: GPL-2.0 */

#include <crypto/sha2.h>
#include <linux/dca.h>
#include <linux/firmware.h>
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/pci.h>
#include <linux/pci-p2pdma.h>
#include <linux/pci-tph.h>
#include <linux/security.h>
#include <net/devlink.h>
