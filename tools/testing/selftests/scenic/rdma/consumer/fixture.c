// SPDX-License-Identifier: GPL-2.0
/*
 * Writing a case's name to the parameter "run" runs it on the RDMA device of eth0, in loopback.
 * The write fails if the case does, and the kernel's log says where.
 */

#include <linux/etherdevice.h>
#include <linux/iopoll.h>
#include <linux/module.h>
#include <linux/random.h>
#include <rdma/ib_cache.h>

#include "fixture.h"

#define PORT 1
#define RNR_FOR_EVER 7
#define REMOTE_RIGHTS (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

static void on_completion(struct ib_cq *cq, void *context)
{
	complete(&((struct end *)context)->notified);
}

static void on_event(struct ib_event *event, void *context)
{
	struct fixture *f = context;

	if (event->event == IB_EVENT_SRQ_LIMIT_REACHED)
		complete(&f->limit_reached);
	if (event->event == IB_EVENT_QP_LAST_WQE_REACHED) {
		f->last_wqe_could_sleep = in_task() && !irqs_disabled();
		complete(&f->last_wqe_reached);
	}
}

int move_to(struct end *end, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };

	return ib_modify_qp(end->qp, &attr, IB_QP_STATE);
}

int connect_end(struct fixture *f, struct ib_qp *qp, struct ib_qp *peer)
{
	static const int rc_masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_SQ_PSN |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};
	static const int ud_masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY,
		[IB_QPS_RTS] = IB_QP_SQ_PSN,
	};
	const int *masks = qp->qp_type == IB_QPT_UD ? ud_masks : rc_masks;
	struct ib_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_RIGHTS,
		.ah_attr = f->path,
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = IB_RNR_TIMER_010_24,
		.rnr_retry = RNR_FOR_EVER,
	};

	for (attr.qp_state = IB_QPS_INIT; attr.qp_state <= IB_QPS_RTS; attr.qp_state++)
		CHECK(!ib_modify_qp(qp, &attr, IB_QP_STATE | masks[attr.qp_state]));
	return 0;
}

int connect_ends(struct fixture *f)
{
	return connect_end(f, f->requester.qp, f->responder.qp) ?:
	       connect_end(f, f->responder.qp, f->requester.qp);
}

struct ib_sge piece(struct fixture *f, size_t offset, u32 length)
{
	return (struct ib_sge){ f->dma + offset, length, f->pd->local_dma_lkey };
}

/* Posts a receive for the responder. */
int post_receive(struct fixture *f, u64 id, size_t offset, u32 length)
{
	struct ib_sge sge = piece(f, offset, length);
	struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	return f->srq ? ib_post_srq_recv(f->srq, &wr, NULL) :
			ib_post_recv(f->responder.qp, &wr, NULL);
}

/* Waits for the next completion, which must be this one. */
int expect(struct end *end, u64 id, enum ib_wc_status status, struct ib_wc *wc)
{
	int polled;

	read_poll_timeout(ib_poll_cq, polled, polled, USEC_PER_MSEC, jiffies_to_usecs(PATIENCE),
			  false, end->cq, 1, wc);
	CHECK(polled == 1);
	CHECK(wc->qp == end->qp);
	CHECK(wc->wr_id == id);
	CHECK(wc->status == status);
	return 0;
}

bool is_quiet(struct end *end)
{
	struct ib_wc wc;

	return ib_poll_cq(end->cq, 1, &wc) == 0;
}

int post(struct fixture *f, struct ib_send_wr *wr)
{
	return ib_post_send(f->requester.qp, wr, NULL);
}

/* Posts a signalled request, and expects it to end so. */
int perform(struct fixture *f, struct ib_send_wr *wr, enum ib_wc_status status,
	    enum ib_wc_opcode opcode)
{
	struct ib_wc wc;

	wr->wr_id = get_random_u64();
	wr->send_flags |= IB_SEND_SIGNALED;
	CHECK(!post(f, wr));
	CHECK(!expect(&f->requester, wr->wr_id, status, &wc));
	CHECK(status != IB_WC_SUCCESS || wc.opcode == opcode);
	return 0;
}

int post_empty_send(struct fixture *f, u64 id)
{
	struct ib_send_wr wr = { .wr_id = id, .opcode = IB_WR_SEND };

	return post(f, &wr);
}

int expect_flush_event(struct end *end, u64 id)
{
	struct ib_wc wc;

	CHECK(wait_for_completion_timeout(&end->notified, PATIENCE));
	CHECK(!expect(end, id, IB_WC_WR_FLUSH_ERR, &wc) && is_quiet(end));
	return 0;
}

struct ib_qp *create_qp(struct fixture *f, struct ib_cq *cq, enum ib_qp_type type, struct ib_srq *srq)
{
	struct ib_qp_init_attr attr = {
		.event_handler = on_event,
		.qp_context = f,
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = { DEPTH, DEPTH, SGES, 1, INLINE_BYTES },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = type,
	};

	return ib_create_qp(f->pd, &attr);
}

static int create_end(struct fixture *f, struct end *end, enum ib_qp_type type, struct ib_srq *srq)
{
	struct ib_cq_init_attr attr = { .cqe = 4 * DEPTH };

	init_completion(&end->notified);
	CHECK(!IS_ERR(end->cq = ib_create_cq(f->device, on_completion, NULL, end, &attr)));
	CHECK(!IS_ERR(end->qp = create_qp(f, end->cq, type, srq)));
	return 0;
}

static int renew_qp(struct fixture *f, struct end *end, struct ib_srq *srq)
{
	enum ib_qp_type type = end->qp->qp_type;

	CHECK(!ib_destroy_qp(end->qp));
	CHECK(!IS_ERR(end->qp = create_qp(f, end->cq, type, srq)));
	return 0;
}

/* Connects new QPs, on the same CQs and SRQ. */
int renew_qps(struct fixture *f)
{
	return renew_qp(f, &f->requester, NULL) ?: renew_qp(f, &f->responder, f->srq) ?:
						   connect_ends(f);
}

static int set_up(struct fixture *f, const struct test_case *test, const u8 *mac)
{
	struct ib_srq_init_attr srq_attr = { on_event, f, { .max_wr = DEPTH, .max_sge = 1 } };
	union ib_gid gid;
	u64 dma;

	init_completion(&f->limit_reached);
	init_completion(&f->last_wqe_reached);
	CHECK(!rdma_query_gid(f->device, PORT, 0, &gid));
	f->path.type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_port_num(&f->path, PORT);
	rdma_ah_set_grh(&f->path, &gid, 0, 0, 1, 0);
	ether_addr_copy(f->path.roce.dmac, mac);

	CHECK(f->memory = kzalloc(MEMORY_SIZE, GFP_KERNEL));
	dma = ib_dma_map_single(f->device, f->memory, MEMORY_SIZE, DMA_BIDIRECTIONAL);
	CHECK(!ib_dma_mapping_error(f->device, dma));
	f->dma = dma;
	CHECK(!IS_ERR(f->pd = ib_alloc_pd(f->device, 0)));
	CHECK(!IS_ERR(f->mr = ib_alloc_mr(f->pd, IB_MR_TYPE_MEM_REG, 2)));
	CHECK(!IS_ERR(f->ah = rdma_create_ah(f->pd, &f->path, 0)));
	if (test->uses_srq)
		CHECK(!IS_ERR(f->srq = ib_create_srq(f->pd, &srq_attr)));
	return create_end(f, &f->requester, test->type, NULL) ?:
	       create_end(f, &f->responder, test->type, f->srq) ?: connect_ends(f);
}

static void destroy_end(struct end *end)
{
	if (!IS_ERR_OR_NULL(end->qp))
		WARN_ON(ib_destroy_qp(end->qp));
	if (!IS_ERR_OR_NULL(end->cq))
		ib_destroy_cq(end->cq);
}

static void tear_down(struct fixture *f)
{
	destroy_end(&f->requester);
	destroy_end(&f->responder);
	if (!IS_ERR_OR_NULL(f->srq))
		ib_destroy_srq(f->srq);
	if (!IS_ERR_OR_NULL(f->ah))
		rdma_destroy_ah(f->ah, 0);
	if (!IS_ERR_OR_NULL(f->mr))
		WARN_ON(ib_dereg_mr(f->mr));
	if (!IS_ERR_OR_NULL(f->pd))
		ib_dealloc_pd(f->pd);
	if (f->dma)
		ib_dma_unmap_single(f->device, f->dma, MEMORY_SIZE, DMA_BIDIRECTIONAL);
	kfree(f->memory);
}

static int run_case(const struct test_case *test)
{
	struct fixture *f __free(kfree) = kzalloc_obj(*f);
	u8 mac[ETH_ALEN] __aligned(2);
	struct net_device *netdev;
	int err;

	CHECK(f && (netdev = dev_get_by_name(&init_net, "eth0")));
	ether_addr_copy(mac, netdev->dev_addr);
	/* Until this reference is put, unregistering the device waits. */
	f->device = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
	dev_put(netdev);
	CHECK(f->device);

	err = set_up(f, test, mac) ?: test->run(f);
	tear_down(f);
	ib_device_put(f->device);
	return err;
}

static int run(const char *name, const struct kernel_param *parameter)
{
	const struct test_case *const lists[] = { verbs_cases, fault_cases, scale_cases };

	for (int i = 0; i < ARRAY_SIZE(lists); i++)
		for (const struct test_case *test = lists[i]; test->name; test++)
			if (sysfs_streq(name, test->name))
				return run_case(test);
	return -ENOENT;
}

module_param_call(run, run, NULL, NULL, 0200);
MODULE_DESCRIPTION("Tests of the kernel's verbs");
MODULE_LICENSE("GPL");
