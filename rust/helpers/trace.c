// SPDX-License-Identifier: GPL-2.0

#include "../bindings/trace.h"

#define CREATE_TRACE_POINTS
#include "tracepoints.h"

struct text {
	char bytes[64];
};

static const char *format(struct text *text, const void *arguments)
{
	snprintf(text->bytes, sizeof(text->bytes), "%pA", arguments);
	return text->bytes;
}

void kext_helper_trace_command(const struct device *dev, const void *name, u32 object,
			       const void *status, s64 ns)
{
	struct text texts[2];

	if (trace_scenic_command_enabled())
		trace_scenic_command(dev, format(&texts[0], name), object,
				     format(&texts[1], status), ns);
}

void kext_helper_trace_qp_state(const struct device *dev, u32 qpn, const void *state)
{
	struct text text;

	if (trace_scenic_qp_state_enabled())
		trace_scenic_qp_state(dev, qpn, format(&text, state));
}

void kext_helper_trace_reset(const struct device *dev, const void *step)
{
	struct text text;

	if (trace_scenic_reset_enabled())
		trace_scenic_reset(dev, format(&text, step));
}
