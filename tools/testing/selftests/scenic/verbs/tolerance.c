// SPDX-License-Identifier: MIT
/* Odd arguments that mlx5 and Soft-RoCE both take. This runs on Soft-RoCE too. */
#include "loopback.h"

#define ABOVE_24_BITS	0x5a000000
#define RNR_TIMER_10_US	1

/* Connects `a` to `b` afresh, with `attr` for whatever this does not set. */
static void reconnect(struct end *a, struct end *b, struct ibv_qp_attr attr)
{
	const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
				IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_PATH_MIG_STATE,
	};

	attr.port_num = attr.ah_attr.port_num = PORT;
	attr.path_mtu = a->mtu;
	attr.dest_qp_num |= b->qp->qp_num;
	attr.ah_attr.is_global = 1;
	attr.ah_attr.grh.dgid = b->gid.gid;
	attr.ah_attr.grh.sgid_index = a->gid.gid_index;
	attr.ah_attr.grh.hop_limit = 1;
	qp_move(a->qp, IBV_QPS_RESET);
	qp_move(b->qp, IBV_QPS_RESET);
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		require(!ibv_modify_qp(a->qp, &attr, IBV_QP_STATE | masks[attr.qp_state]));
	end_connect(b, end_address(a));
}

static void works_with(struct end *a, struct end *b, struct ibv_qp_attr attr)
{
	reconnect(a, b, attr);
	send_and_check(a, b, 0, KIB);
	send_and_check(b, a, KIB, 2 * KIB);
}

/* Soft-RoCE keeps all the bits of a count, and mlx5 the low three. */
LOOPBACK_TEST(retry_counts_wider_than_their_fields)
{
	struct ibv_qp_attr attr;

	works_with(a, b, (struct ibv_qp_attr){ .timeout = 17, .retry_cnt = 15, .rnr_retry = 255 });
	ASSERT_EQ(0, ibv_query_qp(a->qp, &attr, IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY,
				  &(struct ibv_qp_init_attr){}));
	EXPECT_EQ(7, attr.retry_cnt & 7);
	EXPECT_EQ(7, attr.rnr_retry & 7);

	/* Soft-RoCE would count down from 8 to 7, which means for ever. */
	if (attr.rnr_retry != 7)
		return;
	reconnect(a, b, (struct ibv_qp_attr){ .rnr_retry = 8 });
	post(a, IBV_WR_SEND, 0, 1);
	completes(a, IBV_WC_RNR_RETRY_EXC_ERR);
}

/* With the high bits in its syndrome, the peer would not take the NAK for an RNR NAK. */
LOOPBACK_TEST(rnr_timer_wider_than_its_field, .impatient = true)
{
	reconnect(a, b, (struct ibv_qp_attr){ .min_rnr_timer = 0xe0 | RNR_TIMER_10_US });
	post(b, IBV_WR_SEND, 0, 1);
	completes(b, IBV_WC_RNR_RETRY_EXC_ERR);
}

LOOPBACK_TEST(numbers_wider_than_their_fields)
{
	works_with(a, b, (struct ibv_qp_attr){ .dest_qp_num = ABOVE_24_BITS });
	works_with(a, b, (struct ibv_qp_attr){ .sq_psn = ABOVE_24_BITS, .rq_psn = ABOVE_24_BITS });
	works_with(a, b, (struct ibv_qp_attr){ .ah_attr.sl = 0xf0 });
	works_with(a, b, (struct ibv_qp_attr){ .ah_attr.grh.flow_label = UINT32_MAX });
}

LOOPBACK_TEST(attributes_that_mean_nothing_here)
{
	works_with(a, b, (struct ibv_qp_attr){ .path_mig_state = IBV_MIG_REARM });
	works_with(a, b, (struct ibv_qp_attr){ .ah_attr = { .dlid = 0xffff, .src_path_bits = 0xff } });
	works_with(a, b, (struct ibv_qp_attr){
		.qp_access_flags = FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING,
	});
}

LOOPBACK_TEST(datagram_numbers_wider_than_their_fields, .type = IBV_QPT_UD)
{
	struct ibv_ah_attr path = {
		.is_global = 1,
		.port_num = PORT,
		.sl = 0xf0,
		.grh = { .dgid = b->gid.gid, .sgid_index = a->gid.gid_index, .hop_limit = 1 },
	};

	ASSERT_NE(NULL, a->ah = ibv_create_ah(a->pd, &path));
	a->remote.qpn |= ABOVE_24_BITS;
	fill(a->memory, 100);
	post_receive(b, 0, KIB);
	post(a, IBV_WR_SEND, 0, 100);
	succeeds(a);
	succeeds(b);
	EXPECT_TRUE(is_filled(b->memory + GRH_SIZE, 100));
}

LOOPBACK_TEST(queues_of_no_size, .with_srq = true)
{
	struct ibv_qp_init_attr_ex attributes = qp_attributes(a);
	struct ibv_srq_init_attr narrow = { .attr.max_wr = 1 };
	struct ibv_srq *srq;
	struct ibv_qp *qp;

	attributes.cap = (struct ibv_qp_cap){ .max_recv_wr = UINT32_MAX, .max_recv_sge = UINT32_MAX };
	ASSERT_NE(NULL, qp = ibv_create_qp_ex(a->context, &attributes));
	ASSERT_EQ(0, ibv_destroy_qp(qp));
	attributes.srq = NULL;
	attributes.cap = (struct ibv_qp_cap){};
	ASSERT_NE(NULL, qp = ibv_create_qp_ex(a->context, &attributes));
	ASSERT_EQ(0, ibv_destroy_qp(qp));
	ASSERT_NE(NULL, srq = ibv_create_srq(a->pd, &narrow));
	ASSERT_EQ(0, ibv_destroy_srq(srq));
}

LOOPBACK_TEST(unknown_attributes_of_a_shared_queue, .with_srq = true)
{
	struct ibv_srq_attr attr = { .srq_limit = 3 };

	ASSERT_EQ(0, ibv_modify_srq(a->srq, &attr, IBV_SRQ_LIMIT | 1 << 8));
	attr.srq_limit = 0;
	ASSERT_EQ(0, ibv_query_srq(a->srq, &attr));
	EXPECT_EQ(3, attr.srq_limit);
}

/* The kernel refuses an empty range at the start of a page, for every driver. */
LOOPBACK_TEST(empty_region)
{
	struct ibv_mr *mr = ibv_reg_mr(b->pd, b->memory + 1, 0, FULL_ACCESS);

	ASSERT_NE(NULL, mr);
	a->remote.rkey = mr->rkey;
	fill(a->memory, KIB);
	post(a, IBV_WR_RDMA_WRITE, 1, 0);
	succeeds(a);
	post(a, IBV_WR_RDMA_WRITE, 1, 1);
	completes(a, IBV_WC_REM_ACCESS_ERR);
	EXPECT_TRUE(is_untouched(b));
	EXPECT_EQ(0, ibv_dereg_mr(mr));
}

LOOPBACK_TEST(empty_ranges_need_no_key)
{
	struct ibv_sge empty = { .lkey = BAD_KEY };
	struct ibv_sge from[] = { empty, span(a, 0, KIB), empty };
	struct ibv_sge to[] = { empty, span(b, 0, KIB), empty };
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	struct request request;

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		prepare(&request, a, opcodes[i], 0, 1);
		request.sge = empty;
		request.wr.wr.rdma.rkey = BAD_KEY;
		submit(a, &request);
		succeeds(a);
	}
	fill(a->memory, KIB);
	post_receive_list(b, 0, to, ARRAY_SIZE(to));
	prepare(&request, a, IBV_WR_SEND, 0, 0);
	request.wr.sg_list = from;
	request.wr.num_sge = ARRAY_SIZE(from);
	submit(a, &request);
	succeeds(a);
	succeeds(b);
	EXPECT_TRUE(holds_only(b, 0, KIB));
}

LOOPBACK_TEST(receive_longer_than_any_message)
{
	struct ibv_sge list[] = { span(b, 0, KIB), span(b, KIB, INT32_MAX) };

	fill(a->memory, 100);
	post_receive_list(b, 0, list, ARRAY_SIZE(list));
	post(a, IBV_WR_SEND, 0, 100);
	succeeds(a);
	EXPECT_EQ(100, succeeds(b).byte_len);
	EXPECT_TRUE(holds_only(b, 0, 100));
}

LOOPBACK_TEST(atomic_with_a_longer_buffer)
{
	uint64_t *target = (uint64_t *)b->memory;
	struct request request;

	*target = 40;
	prepare(&request, a, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 64);
	request.wr.wr.atomic.compare_add = 2;
	submit(a, &request);
	succeeds(a);
	EXPECT_EQ(42, *target);
	EXPECT_EQ(40, *(uint64_t *)a->memory);
	EXPECT_TRUE(is_blank(a->memory + sizeof(*target), KIB));
}

LOOPBACK_TEST(flags_that_do_not_apply)
{
	struct request request;

	fill(a->memory, KIB);
	prepare(&request, a, IBV_WR_RDMA_WRITE, 0, KIB);
	request.wr.send_flags |= IBV_SEND_SOLICITED | IBV_SEND_IP_CSUM | 1 << 30;
	submit(a, &request);
	succeeds(a);
	EXPECT_TRUE(holds_only(b, 0, KIB));
}

static void writes_through(struct end *a, struct end *b, uint32_t rkey)
{
	a->remote.rkey = rkey;
	fill(a->memory, KIB);
	post(a, IBV_WR_RDMA_WRITE, 0, KIB);
	succeeds(a);
	require(holds_only(b, 0, KIB));
}

LOOPBACK_TEST(window_with_the_flags_of_a_region)
{
	unsigned int access = FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING;
	struct ibv_mw *window = bind_window(b, 0, KIB, access);

	writes_through(a, b, window->rkey);
	EXPECT_EQ(0, ibv_dealloc_mw(window));
}

LOOPBACK_TEST(window_of_type_1_bound_by_a_request)
{
	struct ibv_mw *window = ibv_alloc_mw(b->pd, IBV_MW_TYPE_1);
	struct request bind;

	ASSERT_NE(NULL, window);
	prepare(&bind, b, IBV_WR_BIND_MW, 0, 0);
	bind.wr.imm_data = 0;
	bind.wr.bind_mw.mw = window;
	bind.wr.bind_mw.rkey = ibv_inc_rkey(window->rkey);
	bind.wr.bind_mw.bind_info = (struct ibv_mw_bind_info){
		b->mr, (uintptr_t)b->memory, KIB, IBV_ACCESS_REMOTE_WRITE
	};
	submit(b, &bind);
	succeeds(b);
	writes_through(a, b, bind.wr.bind_mw.rkey);
}
