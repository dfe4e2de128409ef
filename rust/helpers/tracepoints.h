/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM scenic

#if !defined(KEXT_TRACEPOINTS_H) || defined(TRACE_HEADER_MULTI_READ)
#define KEXT_TRACEPOINTS_H

#include <linux/device.h>
#include <linux/tracepoint.h>

TRACE_EVENT(scenic_command,
	TP_PROTO(const struct device *dev, const char *name, u32 object, const char *status, s64 ns),
	TP_ARGS(dev, name, object, status, ns),
	TP_STRUCT__entry(
		__string(dev, dev_name(dev))
		__string(name, name)
		__field(u32, object)
		__string(status, status)
		__field(s64, ns)
	),
	TP_fast_assign(
		__assign_str(dev);
		__assign_str(name);
		__entry->object = object;
		__assign_str(status);
		__entry->ns = ns;
	),
	TP_printk("dev=%s name=%s object=%u status=%s ns=%lld", __get_str(dev), __get_str(name),
		  __entry->object, __get_str(status), __entry->ns)
);

TRACE_EVENT(scenic_qp_state,
	TP_PROTO(const struct device *dev, u32 qpn, const char *state),
	TP_ARGS(dev, qpn, state),
	TP_STRUCT__entry(
		__string(dev, dev_name(dev))
		__field(u32, qpn)
		__string(state, state)
	),
	TP_fast_assign(
		__assign_str(dev);
		__entry->qpn = qpn;
		__assign_str(state);
	),
	TP_printk("dev=%s qpn=%u state=%s", __get_str(dev), __entry->qpn, __get_str(state))
);

TRACE_EVENT(scenic_reset,
	TP_PROTO(const struct device *dev, const char *step),
	TP_ARGS(dev, step),
	TP_STRUCT__entry(
		__string(dev, dev_name(dev))
		__string(step, step)
	),
	TP_fast_assign(
		__assign_str(dev);
		__assign_str(step);
	),
	TP_printk("dev=%s step=%s", __get_str(dev), __get_str(step))
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE tracepoints
#include <trace/define_trace.h>
