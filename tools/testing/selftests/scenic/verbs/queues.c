// SPDX-License-Identifier: MIT
/* The states and events of queue pairs, completion queues and shared receive queues. */
#include "loopback.h"

static void arm(struct end *end, bool solicited_only)
{
	require(!ibv_req_notify_cq(end->cq, solicited_only));
}

static void take_notification(struct end *end)
{
	struct ibv_cq *cq;
	void *context;

	require(is_readable(end->channel->fd, PATIENCE_S));
	require(!ibv_get_cq_event(end->channel, &cq, &context) && cq == end->cq);
	ibv_ack_cq_events(cq, 1);
}

/* Returns once `b` has the completions of `count` empty SENDs, numbered from `first`. */
static void pile_up(struct end *a, struct end *b, int first, int count)
{
	for (int i = first; i < first + count; i++) {
		start_send(a, b, i, 0);
		succeeds(a);
	}
}

LOOPBACK_TEST(flush_of_earlier_and_later_requests)
{
	post_receive(a, 1, KIB);
	qp_move(a->qp, IBV_QPS_ERR);
	EXPECT_EQ(1, completes(a, IBV_WC_WR_FLUSH_ERR).wr_id);

	arm(a, true);
	post_receive(a, 2, KIB);
	take_notification(a);
	EXPECT_EQ(2, completes(a, IBV_WC_WR_FLUSH_ERR).wr_id);

	arm(a, false);
	post(a, IBV_WR_SEND, 3, KIB);
	take_notification(a);
	EXPECT_EQ(3, completes(a, IBV_WC_WR_FLUSH_ERR).wr_id);
	EXPECT_TRUE(is_empty(a->cq));
}

/* The peer has no receive, so the requests are still pending when the QP fails. */
LOOPBACK_TEST(flush_of_unsignalled_requests)
{
	struct request request;

	for (int i = 0; i < QUEUE_DEPTH; i++) {
		prepare(&request, a, IBV_WR_SEND, i, 1);
		request.wr.send_flags = 0;
		submit(a, &request);
	}
	qp_move(a->qp, IBV_QPS_ERR);
	for (int i = 0; i < QUEUE_DEPTH; i++)
		ASSERT_EQ(i, completes(a, IBV_WC_WR_FLUSH_ERR).wr_id);
}

LOOPBACK_TEST(reset_discards_old_completions)
{
	pile_up(a, b, 1, 3);
	post_receive(b, 4, 0);
	qp_move(a->qp, IBV_QPS_RESET);
	qp_move(b->qp, IBV_QPS_RESET);
	end_connect(a, a->remote);
	end_connect(b, b->remote);
	send_and_check(a, b, 0, KIB);
}

/* The new QP may well get the number of the old one. */
LOOPBACK_TEST(destroy_discards_old_completions)
{
	pile_up(a, b, 1, 3);
	loopback_renew(a, b);
	send_and_check(a, b, 0, KIB);
}

LOOPBACK_TEST(drained_send_queue)
{
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	ASSERT_EQ(0, ibv_modify_qp(a->qp, &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	EXPECT_EQ(IBV_EVENT_SQ_DRAINED, next_event(a).event_type);

	start_send(a, b, 0, KIB);
	post(b, IBV_WR_RDMA_READ, KIB, KIB);
	EXPECT_EQ(IBV_WC_RDMA_READ, succeeds(b).opcode);
	EXPECT_TRUE(is_empty(a->cq) && is_untouched(b));

	qp_move(a->qp, IBV_QPS_RTS);
	succeeds(a);
	EXPECT_TRUE(holds_only(b, 0, KIB));
}

LOOPBACK_TEST(send_queue_error, .type = IBV_QPT_UC)
{
	struct request request;

	prepare(&request, a, IBV_WR_SEND, 0, KIB);
	request.sge.lkey = BAD_KEY;
	submit(a, &request);
	completes(a, IBV_WC_LOC_PROT_ERR);
	EXPECT_EQ(IBV_QPS_SQE, qp_state(a->qp));

	send_and_check(b, a, 0, KIB);
	qp_move(a->qp, IBV_QPS_RTS);
	send_and_check(a, b, KIB, KIB);
}

LOOPBACK_TEST(access_error_event)
{
	struct ibv_async_event event;

	a->remote.rkey = BAD_KEY;
	post(a, IBV_WR_RDMA_WRITE, 0, 1);
	event = next_event(b);
	EXPECT_EQ(IBV_EVENT_QP_ACCESS_ERR, event.event_type);
	EXPECT_EQ(b->qp, event.element.qp);
	EXPECT_EQ(IBV_QPS_ERR, qp_state(b->qp));
}

LOOPBACK_TEST(solicited_notification)
{
	struct request request;

	arm(b, true);
	send_and_check(a, b, 0, KIB);
	EXPECT_FALSE(is_readable(b->channel->fd, 0));

	post_receive(b, 0, 0);
	prepare(&request, a, IBV_WR_SEND, 0, 0);
	request.wr.send_flags |= IBV_SEND_SOLICITED;
	submit(a, &request);
	take_notification(b);
}

LOOPBACK_TEST(arm_is_never_weakened)
{
	for (int i = 0; i < QUEUE_DEPTH; i++) {
		arm(b, false);
		arm(b, true);
		start_send(a, b, 0, 0);
		take_notification(b);
		succeeds(a);
		succeeds(b);
	}
}

/* The count is never reached, so the period must end the wait. */
LOOPBACK_TEST(moderated_notification)
{
	struct ibv_modify_cq_attr moderation = {
		.attr_mask = IBV_CQ_ATTR_MODERATE,
		.moderate = { .cq_count = 8, .cq_period = 500 },
	};

	ASSERT_EQ(0, ibv_modify_cq(b->cq, &moderation));
	arm(b, false);
	start_send(a, b, 0, 0);
	take_notification(b);
	succeeds(b);
}

LOOPBACK_TEST(cq_holds_its_size_and_no_more, .depth = 512)
{
	struct ibv_cq *roomy = b->cq, *small = ibv_create_cq(b->context, 100, NULL, NULL, 0);
	struct ibv_async_event event;

	ASSERT_NE(NULL, small);
	b->cq = small;
	loopback_renew(a, b);
	pile_up(a, b, 0, small->cqe);
	for (int i = 0; i < small->cqe; i++)
		ASSERT_EQ(i, succeeds(b).wr_id);

	pile_up(a, b, 0, small->cqe);
	EXPECT_FALSE(is_readable(b->context->async_fd, 0));
	start_send(a, b, 0, 0);
	do
		event = next_event(b);
	while (event.event_type == IBV_EVENT_QP_FATAL);
	EXPECT_EQ(IBV_EVENT_CQ_ERR, event.event_type);
	EXPECT_EQ(small, event.element.cq);

	b->cq = roomy;
	loopback_renew(a, b);
	send_and_check(a, b, 0, KIB);
}

LOOPBACK_TEST(resize_keeps_completions, .depth = 512)
{
	const int sizes[] = { 4096, 200, 1000 }, batch = 40;
	int next = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		pile_up(a, b, i * batch, batch);
		ASSERT_EQ(next++, succeeds(b).wr_id);
		ASSERT_EQ(0, ibv_resize_cq(b->cq, sizes[i]));
		EXPECT_GE(b->cq->cqe, sizes[i]);
	}
	EXPECT_EQ(EINVAL, ibv_resize_cq(b->cq, 1));
	while (next < (int)ARRAY_SIZE(sizes) * batch)
		ASSERT_EQ(next++, succeeds(b).wr_id);
	send_and_check(a, b, 0, KIB);
}

LOOPBACK_TEST(srq_limit_and_last_wqe, .with_srq = true)
{
	struct ibv_srq_attr attr = { .srq_limit = 3 };

	for (int i = 0; i < 4; i++)
		post_receive(b, i, 0);
	ASSERT_EQ(0, ibv_modify_srq(b->srq, &attr, IBV_SRQ_LIMIT));
	for (int i = 0; i < 2; i++) {
		EXPECT_FALSE(is_readable(b->context->async_fd, 0));
		post(a, IBV_WR_SEND, 0, 0);
		EXPECT_EQ(i, succeeds(b).wr_id);
	}
	EXPECT_EQ(IBV_EVENT_SRQ_LIMIT_REACHED, next_event(b).event_type);
	ASSERT_EQ(0, ibv_query_srq(b->srq, &attr));
	EXPECT_EQ(0, attr.srq_limit);

	qp_move(b->qp, IBV_QPS_ERR);
	EXPECT_EQ(IBV_EVENT_QP_LAST_WQE_REACHED, next_event(b).event_type);
	EXPECT_TRUE(is_empty(b->cq));
}

/* Receives whose completions die with their QP must not stay taken for ever. */
LOOPBACK_TEST(srq_outlives_its_queue_pairs, .with_srq = true, .depth = 4)
{
	for (int round = 0; round < 40; round++) {
		pile_up(a, b, 0, 4);
		loopback_renew(a, b);
	}
	send_and_check(a, b, 0, KIB);
}

LOOPBACK_TEST(multicast, .type = IBV_QPT_UD)
{
	struct request unicast;
	union ibv_gid group;

	prepare(&unicast, a, IBV_WR_SEND, 0, 1);
	group = aim_at_group(a);
	ASSERT_EQ(0, ibv_attach_mcast(b->qp, &group, 0));
	fill(a->memory, 100);
	post_receive(b, 0, KIB);
	post(a, IBV_WR_SEND, 0, 100);
	EXPECT_EQ(GRH_SIZE + 100, succeeds(b).byte_len);
	EXPECT_TRUE(is_filled(b->memory + GRH_SIZE, 100));

	ASSERT_EQ(0, ibv_detach_mcast(b->qp, &group, 0));
	post_receive(b, 0, KIB);
	post(a, IBV_WR_SEND, 0, 100);
	submit(a, &unicast);
	EXPECT_EQ(GRH_SIZE + 1, succeeds(b).byte_len);
}

/* The CQ is full each time, so it overruns unless a departed QP's room is free at once. */
LOOPBACK_TEST(teardown_with_a_backlog)
{
	enum { QPS = 16, EACH = 8 };
	struct ibv_cq *cq = ibv_create_cq(a->context, QPS * EACH, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex attributes = qp_attributes(a);
	struct ibv_qp *qps[QPS];
	struct end user = *a;

	ASSERT_NE(NULL, cq);
	attributes.send_cq = attributes.recv_cq = cq;
	for (int i = 0; i < QPS + QPS / 2; i++) {
		/* The later ones replace every second one, from the end. */
		int place = i < QPS ? i : QPS - 1 - 2 * (i - QPS);

		if (i >= QPS)
			ASSERT_EQ(0, ibv_destroy_qp(qps[place]));
		ASSERT_NE(NULL, user.qp = qps[place] = ibv_create_qp_ex(a->context, &attributes));
		qp_connect(&user, user.qp, a->remote);
		for (int j = 0; j < EACH; j++)
			post_receive(&user, i * EACH + j, 0);
		qp_move(user.qp, IBV_QPS_ERR);
	}
	for (int i = 0; i < QPS + QPS / 2; i += i < QPS ? 2 : 1)
		for (int j = 0; j < EACH; j++)
			ASSERT_EQ(i * EACH + j, next_completion(cq).wr_id);
	EXPECT_TRUE(is_empty(cq));
	EXPECT_FALSE(is_readable(a->context->async_fd, 0));
}
