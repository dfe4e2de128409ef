// SPDX-License-Identifier: GPL-2.0

#include <linux/random.h>
#include <linux/scatterlist.h>

#include "fixture.h"

/* The target of remote accesses spans two pages. */
#define TARGET (2 * PAGE_SIZE + 8)
#define TARGET_SIZE PAGE_SIZE

#define IMMEDIATE cpu_to_be32(0x01020304)
#define NETWORK_HEADER sizeof(union rdma_network_hdr)
/* Enough for the indices, which start just short of 2^32, to wrap. */
#define LAPS 20

static int register_target(struct fixture *f)
{
	struct ib_reg_wr reg = {
		.wr.opcode = IB_WR_REG_MR,
		.mr = f->mr,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ |
			  IB_ACCESS_REMOTE_ATOMIC,
	};
	struct scatterlist sg;

	sg_init_table(&sg, 1);
	sg_dma_address(&sg) = f->dma + TARGET;
	sg_dma_len(&sg) = TARGET_SIZE;
	CHECK(ib_map_mr_sg(f->mr, &sg, 1, NULL, PAGE_SIZE) == 1);
	ib_update_fast_reg_key(f->mr, ib_inc_rkey(f->mr->rkey));
	reg.key = f->mr->rkey;
	return perform(f, &reg.wr, IB_WC_SUCCESS, IB_WC_REG_MR);
}

static int inline_data(struct fixture *f)
{
	struct ib_sge sges[] = { { (uintptr_t)"in", 2 }, { 0, 0 }, { (uintptr_t)"line", 5 } };
	struct ib_send_wr wr = {
		.opcode = IB_WR_SEND_WITH_IMM,
		.send_flags = IB_SEND_INLINE,
		.ex.imm_data = IMMEDIATE,
		.sg_list = sges,
		.num_sge = ARRAY_SIZE(sges),
	};
	struct ib_wc wc;

	CHECK(!post_receive(f, 1, SINK, INLINE_BYTES));
	CHECK(!perform(f, &wr, IB_WC_SUCCESS, IB_WC_SEND));
	CHECK(!expect(&f->responder, 1, IB_WC_SUCCESS, &wc));
	CHECK(wc.opcode == IB_WC_RECV && wc.wc_flags == IB_WC_WITH_IMM && wc.ex.imm_data == IMMEDIATE);
	CHECK(wc.byte_len == sizeof("inline") && !strcmp(f->memory + SINK, "inline"));

	sges[0] = (struct ib_sge){ (uintptr_t)f->memory, PAGE_SIZE };
	CHECK(post(f, &wr) == -EINVAL);
	return 0;
}

int remote_access(struct fixture *f)
{
	struct ib_sge sge = piece(f, SOURCE, TARGET_SIZE);
	struct ib_rdma_wr rdma = { .wr = { .sg_list = &sge, .num_sge = 1, .ex.imm_data = IMMEDIATE } };
	struct ib_send_wr invalidate = { .opcode = IB_WR_LOCAL_INV };
	struct ib_wc wc;

	get_random_bytes(f->memory + SOURCE, TARGET_SIZE);
	CHECK(!register_target(f) && !post_receive(f, 1, SINK, 0));
	rdma.remote_addr = f->mr->iova;
	rdma.rkey = invalidate.ex.invalidate_rkey = f->mr->rkey;
	rdma.wr.opcode = IB_WR_RDMA_WRITE_WITH_IMM;
	CHECK(!perform(f, &rdma.wr, IB_WC_SUCCESS, IB_WC_RDMA_WRITE));
	CHECK(!expect(&f->responder, 1, IB_WC_SUCCESS, &wc));
	CHECK(wc.opcode == IB_WC_RECV_RDMA_WITH_IMM && wc.ex.imm_data == IMMEDIATE);
	CHECK(!memcmp(f->memory + TARGET, f->memory + SOURCE, TARGET_SIZE));

	sge = piece(f, SINK, TARGET_SIZE);
	rdma.wr.opcode = IB_WR_RDMA_READ;
	CHECK(!perform(f, &rdma.wr, IB_WC_SUCCESS, IB_WC_RDMA_READ));
	CHECK(!memcmp(f->memory + SINK, f->memory + SOURCE, TARGET_SIZE));

	CHECK(!perform(f, &invalidate, IB_WC_SUCCESS, IB_WC_LOCAL_INV));
	return perform(f, &rdma.wr, IB_WC_REM_ACCESS_ERR, IB_WC_RDMA_READ);
}

static int atomics(struct fixture *f)
{
	u64 *word = (u64 *)(f->memory + TARGET), *original = (u64 *)(f->memory + SINK);
	struct ib_sge sge = piece(f, SINK, sizeof(*original));
	struct ib_atomic_wr atomic = { .wr = { .sg_list = &sge, .num_sge = 1 } };

	CHECK(!register_target(f));
	*word = 40;
	atomic.remote_addr = f->mr->iova;
	atomic.rkey = f->mr->rkey;
	atomic.wr.opcode = IB_WR_ATOMIC_FETCH_AND_ADD;
	atomic.compare_add = 2;
	CHECK(!perform(f, &atomic.wr, IB_WC_SUCCESS, IB_WC_FETCH_ADD));
	CHECK(*original == 40 && *word == 42);

	atomic.wr.opcode = IB_WR_ATOMIC_CMP_AND_SWP;
	atomic.compare_add = 42;
	atomic.swap = 7;
	CHECK(!perform(f, &atomic.wr, IB_WC_SUCCESS, IB_WC_COMP_SWAP));
	CHECK(*original == 42 && *word == 7);
	return 0;
}

static int empty_write(struct fixture *f)
{
	struct ib_rdma_wr rdma = { .wr.opcode = IB_WR_RDMA_WRITE, .rkey = 0xdead };

	return perform(f, &rdma.wr, IB_WC_SUCCESS, IB_WC_RDMA_WRITE);
}

/* Each slot holds long and short requests in turn. Only the last of a lap is signalled. */
static int ring_laps(struct fixture *f)
{
	struct ib_sge sges[SGES];
	struct ib_wc wc;

	for (int i = 0; i < SGES; i++)
		sges[i] = piece(f, SOURCE + i, 1);
	for (u64 id = 0; id < LAPS * DEPTH; id++) {
		bool is_last = id % DEPTH == DEPTH - 1;
		struct ib_send_wr wr = {
			.wr_id = id,
			.opcode = IB_WR_SEND,
			.send_flags = is_last ? IB_SEND_SIGNALED : 0,
			.sg_list = sges,
			.num_sge = id / DEPTH % 2 ? 1 : SGES,
		};

		CHECK(!post_receive(f, id, SINK, SGES) && !post(f, &wr));
		CHECK(!expect(&f->responder, id, IB_WC_SUCCESS, &wc) && wc.byte_len == wr.num_sge);
		CHECK(!is_last || !expect(&f->requester, id, IB_WC_SUCCESS, &wc));
	}
	CHECK(is_quiet(&f->requester));
	return 0;
}

static int refusals(struct fixture *f)
{
	struct ib_sge huge[] = { piece(f, SOURCE, U32_MAX), piece(f, SOURCE, 2) };
	struct ib_send_wr wraps = { .opcode = IB_WR_SEND, .sg_list = huge, .num_sge = 2 };
	struct ib_send_wr good = { .next = &wraps, .wr_id = 0, .opcode = IB_WR_SEND };
	const struct ib_send_wr *bad = NULL;
	struct ib_wc wc;

	CHECK(ib_post_send(f->requester.qp, &good, &bad) == -EINVAL && bad == &wraps);
	/* The responder has no receive, so the queue fills. */
	for (u64 id = 1; id < DEPTH; id++)
		CHECK(!post_empty_send(f, id));
	CHECK(post_empty_send(f, DEPTH) == -ENOMEM);

	CHECK(!move_to(&f->requester, IB_QPS_ERR));
	for (u64 id = 0; id < DEPTH; id++)
		CHECK(!expect(&f->requester, id, IB_WC_WR_FLUSH_ERR, &wc));
	CHECK(is_quiet(&f->requester));
	CHECK(!move_to(&f->requester, IB_QPS_RESET) && post_empty_send(f, 0) == -EINVAL);
	return 0;
}

static int arm_and_post(struct fixture *f, u64 id)
{
	CHECK(!ib_req_notify_cq(f->requester.cq, IB_CQ_NEXT_COMP));
	CHECK(!ib_req_notify_cq(f->responder.cq, IB_CQ_NEXT_COMP));
	CHECK(!post_empty_send(f, id) && !post_receive(f, id, SINK, 1));
	return 0;
}

static int late_flush(struct fixture *f)
{
	CHECK(!move_to(&f->requester, IB_QPS_ERR) && !move_to(&f->responder, IB_QPS_ERR));
	CHECK(!arm_and_post(f, 1));
	return expect_flush_event(&f->requester, 1) ?: expect_flush_event(&f->responder, 1);
}

static int reset_purges(struct fixture *f)
{
	const int report = IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS;

	CHECK(!post_receive(f, 2, SINK, 1) && !move_to(&f->responder, IB_QPS_ERR));
	CHECK(ib_req_notify_cq(f->responder.cq, report) == 1);
	CHECK(!move_to(&f->requester, IB_QPS_RESET) && !move_to(&f->responder, IB_QPS_RESET));
	CHECK(is_quiet(&f->responder));
	return connect_ends(f) ?: inline_data(f);
}

static int shared_receives(struct fixture *f)
{
	struct ib_srq_attr attr = { .srq_limit = DEPTH - 1 };
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	struct ib_wc wc;

	for (u64 id = 0; id < DEPTH; id++)
		CHECK(!post_receive(f, id, SINK, 1));
	CHECK(post_receive(f, DEPTH, SINK, 1) == -ENOMEM);
	CHECK(!ib_modify_srq(f->srq, &attr, IB_SRQ_LIMIT));
	for (u64 id = 0; id < 2; id++) {
		CHECK(!perform(f, &wr, IB_WC_SUCCESS, IB_WC_SEND));
		CHECK(!expect(&f->responder, id, IB_WC_SUCCESS, &wc));
	}
	CHECK(wait_for_completion_timeout(&f->limit_reached, PATIENCE));
	CHECK(!ib_query_srq(f->srq, &attr) && attr.srq_limit == 0 && attr.max_wr == DEPTH);
	CHECK(!post_receive(f, DEPTH, SINK, 1));

	CHECK(!move_to(&f->responder, IB_QPS_ERR));
	CHECK(wait_for_completion_timeout(&f->last_wqe_reached, PATIENCE));
	CHECK(f->last_wqe_could_sleep);
	return 0;
}

static int datagram(struct fixture *f)
{
	struct ib_sge sge = piece(f, SOURCE, INLINE_BYTES);
	struct ib_ud_wr ud = {
		.wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 },
		.ah = f->ah,
		.remote_qpn = f->responder.qp->qp_num,
		.remote_qkey = QKEY,
	};
	struct ib_wc wc;

	get_random_bytes(f->memory + SOURCE, sge.length);
	CHECK(!post_receive(f, 1, SINK, PAGE_SIZE));
	CHECK(!perform(f, &ud.wr, IB_WC_SUCCESS, IB_WC_SEND));
	CHECK(!expect(&f->responder, 1, IB_WC_SUCCESS, &wc));
	CHECK(wc.src_qp == f->requester.qp->qp_num && wc.byte_len == NETWORK_HEADER + sge.length);
	CHECK((wc.wc_flags & IB_WC_GRH) && wc.network_hdr_type == RDMA_NETWORK_IPV6);
	CHECK(!memcmp(f->memory + SINK + NETWORK_HEADER, f->memory + SOURCE, sge.length));
	return 0;
}

struct slow_receive {
	struct ib_cqe cqe;
	struct completion started, destroyed;
	bool outlived_qp;
};

static void handle_slowly(struct ib_cq *cq, struct ib_wc *wc)
{
	struct slow_receive *receive = container_of(wc->wr_cqe, struct slow_receive, cqe);

	complete(&receive->started);
	receive->outlived_qp = wait_for_completion_timeout(&receive->destroyed, HZ / 2);
}

/* NVMe's host does this to a queue that the peer rejects before it goes live. */
static int destroy_in_error(struct fixture *f)
{
	struct slow_receive receive = { .cqe.done = handle_slowly };
	struct ib_recv_wr wr = { .wr_cqe = &receive.cqe };
	struct ib_cq *cq = ib_alloc_cq(f->device, NULL, 2 * DEPTH, 0, IB_POLL_WORKQUEUE);
	struct end end;
	bool started = false;

	CHECK(!IS_ERR(cq));
	init_completion(&receive.started);
	init_completion(&receive.destroyed);
	end.qp = create_qp(f, cq, IB_QPT_RC, NULL);
	if (!IS_ERR(end.qp)) {
		started = !connect_end(f, end.qp, end.qp) && !ib_post_recv(end.qp, &wr, NULL) &&
			  !move_to(&end, IB_QPS_ERR) &&
			  wait_for_completion_timeout(&receive.started, PATIENCE);
		ib_destroy_qp(end.qp);
		complete(&receive.destroyed);
	}
	ib_free_cq(cq);
	CHECK(started && !receive.outlived_qp);
	return 0;
}

static int large_segments(struct fixture *f)
{
	CHECK(ib_dma_max_seg_size(f->device) == SZ_2G);
	return 0;
}

const struct test_case verbs_cases[] = {
	{ "inline_data", inline_data, IB_QPT_RC },
	{ "remote_access", remote_access, IB_QPT_RC },
	{ "atomics", atomics, IB_QPT_RC },
	{ "empty_write", empty_write, IB_QPT_RC },
	{ "ring_laps", ring_laps, IB_QPT_RC },
	{ "refusals", refusals, IB_QPT_RC },
	{ "late_flush", late_flush, IB_QPT_RC },
	{ "reset_purges", reset_purges, IB_QPT_RC },
	{ "shared_receives", shared_receives, IB_QPT_RC, .uses_srq = true },
	{ "datagram", datagram, IB_QPT_UD },
	{ "destroy_in_error", destroy_in_error, IB_QPT_RC },
	{ "large_segments", large_segments, IB_QPT_RC },
	{}
};
