/* SPDX-License-Identifier: GPL-2.0 */
/* What bindgen reads. The allowlists beside this file choose what it emits. */

/* An enum that bindgen first meets as a forward declaration gets the wrong integer type. */
#include <linux/hrtimer_types.h>

#include "base.h"
#include "net.h"
#include "rdma.h"
#include "trace.h"

#include "../helpers/helpers.h"
#include "../helpers/base.c"
#include "../helpers/net.c"
#include "../helpers/rdma.c"
