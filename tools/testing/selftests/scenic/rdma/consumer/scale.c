// SPDX-License-Identifier: GPL-2.0
/* Many QPs and many fast regions. */

#include <linux/umh.h>

#include "fixture.h"

/* What NVMe-oF takes for each controller, on a host with 128 CPUs. */
#define CONTROLLERS 16
#define CONTROLLER_QPS (128 + 1)
#define CONTROLLER_REGIONS (128 * 128 + 32)
#define REGION_PAGES 256

/* Leaves DEPTH completions on the responder's CQ, and destroys their QP. */
static int abandon_completions(struct fixture *f)
{
	struct ib_qp_attr init = { .qp_state = IB_QPS_INIT, .port_num = 1 };
	struct end end = { .qp = create_qp(f, f->responder.cq, IB_QPT_UD, NULL) };
	struct ib_recv_wr wr = {};
	int err;

	CHECK(!IS_ERR(end.qp));
	err = ib_modify_qp(end.qp, &init, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY);
	for (int i = 0; i < DEPTH; i++)
		err = err ?: ib_post_recv(end.qp, &wr, NULL);
	err = err ?: move_to(&end, IB_QPS_ERR);
	CHECK(!ib_destroy_qp(end.qp) && !err);
	return 0;
}

/* The entries of destroyed QPs would fill the CQ twice, among those of a QP that stays. */
static int teardown_with_a_backlog(struct fixture *f)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	struct ib_wc wc;

	for (u64 id = 0; id < DEPTH; id++) {
		CHECK(!post_receive(f, id, SINK, 1) && !perform(f, &wr, IB_WC_SUCCESS, IB_WC_SEND));
		CHECK(!abandon_completions(f));
	}
	for (u64 id = 0; id < DEPTH; id++)
		CHECK(!expect(&f->responder, id, IB_WC_SUCCESS, &wc));
	CHECK(is_quiet(&f->responder));
	return 0;
}

/* Allocates fast regions until one is refused or there are `most`, and gives their number. */
static int alloc_regions(struct fixture *f, struct list_head *list, int most)
{
	int count;

	for (count = 0; count < most; count++) {
		struct ib_mr *mr = ib_alloc_mr(f->pd, IB_MR_TYPE_MEM_REG, REGION_PAGES);

		if (IS_ERR(mr))
			break;
		list_add(&mr->qp_entry, list);
	}
	return count;
}

static void free_regions(struct list_head *list)
{
	struct ib_mr *mr, *next;

	list_for_each_entry_safe(mr, next, list, qp_entry)
		ib_dereg_mr(mr);
}

/* The test has made the translation table small. New Ethernet rings need room in it. */
static int regions_leave_room(struct fixture *f)
{
	char *resize[] = { "/usr/sbin/ethtool", "-G", "eth0", "rx", "4096", "tx", "4096", NULL };
	LIST_HEAD(regions);
	int count = alloc_regions(f, &regions, CONTROLLER_REGIONS);
	int status = call_usermodehelper(resize[0], resize, NULL, UMH_WAIT_PROC);

	free_regions(&regions);
	CHECK(count > 0 && count < CONTROLLER_REGIONS);
	CHECK(status == 0);
	return 0;
}

static int sixteen_controllers(struct fixture *f)
{
	static struct ib_qp *qps[CONTROLLERS * CONTROLLER_QPS];
	LIST_HEAD(regions);
	int region_count = alloc_regions(f, &regions, CONTROLLERS * CONTROLLER_REGIONS);
	int qp_count, err;

	for (qp_count = 0; qp_count < ARRAY_SIZE(qps); qp_count++) {
		qps[qp_count] = create_qp(f, f->responder.cq, IB_QPT_RC, NULL);
		if (IS_ERR(qps[qp_count]))
			break;
	}
	err = remote_access(f);
	for (int i = 0; i < qp_count; i++)
		ib_destroy_qp(qps[i]);
	free_regions(&regions);
	CHECK(region_count == CONTROLLERS * CONTROLLER_REGIONS && qp_count == ARRAY_SIZE(qps));
	return err;
}

const struct test_case scale_cases[] = {
	{ "teardown_with_a_backlog", teardown_with_a_backlog, IB_QPT_RC },
	{ "regions_leave_room", regions_leave_room, IB_QPT_RC },
	{ "sixteen_controllers", sixteen_controllers, IB_QPT_RC },
	{}
};
