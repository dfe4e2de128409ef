// SPDX-License-Identifier: GPL-2.0

#include "../bindings/net.h"

/* Even those that are functions are wrapped, since a kernel without PTP has them inline. */

__kext_helper struct ptp_clock *
kext_helper_ptp_clock_register(struct ptp_clock_info *info, struct device *parent)
{
	return ptp_clock_register(info, parent);
}

__kext_helper int kext_helper_ptp_clock_unregister(struct ptp_clock *ptp)
{
	return ptp_clock_unregister(ptp);
}

__kext_helper int kext_helper_ptp_clock_index(struct ptp_clock *ptp)
{
	return ptp_clock_index(ptp);
}

__kext_helper void kext_helper_ptp_read_system_prets(struct ptp_system_timestamp *sts)
{
	ptp_read_system_prets(sts);
}

__kext_helper void kext_helper_ptp_read_system_postts(struct ptp_system_timestamp *sts)
{
	ptp_read_system_postts(sts);
}

__kext_helper u64 kext_helper_ktime_get_real_ns(void)
{
	return ktime_get_real_ns();
}
