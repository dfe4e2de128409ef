// SPDX-License-Identifier: GPL-2.0
/* kext_kunit.ko has no entry point: KUnit finds its suites in a section of their own. */
#include <linux/module.h>

MODULE_DESCRIPTION("KUnit tests of the kext crate");
MODULE_LICENSE("GPL");
