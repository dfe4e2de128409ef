/* SPDX-License-Identifier: GPL-2.0 */
/* Each pointer to void is to Rust's fmt::Arguments. */

#include <linux/device.h>

void kext_helper_trace_command(const struct device *dev, const void *name, u32 object,
			       const void *status, s64 ns);
void kext_helper_trace_qp_state(const struct device *dev, u32 qpn, const void *state);
void kext_helper_trace_reset(const struct device *dev, const void *step);
