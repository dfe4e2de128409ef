// SPDX-License-Identifier: MIT
/* Each advertised limit can be reached, and a step beyond it is refused and does no harm. */
#include "direct.h"
#include "loopback.h"

#define PROMISED_QPS 4096
#define LIDS_IN_A_GROUP 16

static struct ibv_qp *create_with(struct end *end, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr_ex attributes = qp_attributes(end);

	attributes.cap = cap;
	return ibv_create_qp_ex(end->context, &attributes);
}

LOOPBACK_TEST(queue_pair_sizes)
{
	struct ibv_device_attr device = device_of(a);
	uint32_t wrs = device.max_qp_wr, sges = device.max_sge;
	const struct ibv_qp_cap excessive[] = {
		{ .max_send_wr = wrs + 1 },	{ .max_recv_wr = wrs + 1 },
		{ .max_send_sge = sges + 1 },	{ .max_recv_sge = sges + 1 },
		{ .max_send_wr = UINT32_MAX },	{ .max_inline_data = MIB },
	};
	struct ibv_qp *largest;

	EXPECT_GE(sges, MAX_SGES);
	for (size_t i = 0; i < ARRAY_SIZE(excessive); i++)
		EXPECT_REFUSED(EINVAL, create_with(a, excessive[i]));
	largest = create_with(a, (struct ibv_qp_cap){ wrs, wrs, sges, sges, MAX_INLINE });
	ASSERT_NE(NULL, largest);
	EXPECT_EQ(0, ibv_destroy_qp(largest));
}

LOOPBACK_TEST(other_sizes)
{
	struct ibv_device_attr device = device_of(a);
	struct ibv_srq_init_attr deep = { .attr = { device.max_srq_wr + 1, 1 } };
	struct ibv_srq_init_attr wide = { .attr = { 1, device.max_srq_sge + 1 } };

	EXPECT_REFUSED(EINVAL, ibv_create_cq(a->context, device.max_cqe + 1, NULL, NULL, 0));
	EXPECT_REFUSED(EINVAL, ibv_create_cq(a->context, -1, NULL, NULL, 0));
	EXPECT_EQ(EINVAL, ibv_resize_cq(a->cq, device.max_cqe + 1));
	EXPECT_REFUSED(EINVAL, ibv_create_srq(a->pd, &deep));
	EXPECT_REFUSED(EINVAL, ibv_create_srq(a->pd, &wide));
	EXPECT_REFUSED(EINVAL, ibv_reg_mr(a->pd, a->memory, SIZE_MAX, 0));
	send_and_check(a, b, 0, KIB);
}

/* Posts a good request with `bad` behind it: the first alone must be taken and run. */
static int post_behind_good(struct end *a, struct request *bad)
{
	struct ibv_send_wr *refused = NULL;
	struct request good;
	int error;

	prepare(&good, a, IBV_WR_RDMA_WRITE, 1, 0);
	good.wr.next = &bad->wr;
	error = ibv_post_send(a->qp, &good.wr, &refused);
	require(refused == &bad->wr);
	require(succeeds(a).wr_id == 1);
	return error;
}

LOOPBACK_TEST(malformed_requests)
{
	struct ibv_sge list[8 * MAX_SGES] = {};
	struct request request;

	fill(a->memory, a->config.memory);
	prepare(&request, a, IBV_WR_RDMA_WRITE, 0, 0);
	request.wr.sg_list = list;
	request.wr.num_sge = ARRAY_SIZE(list);
	EXPECT_EQ(EINVAL, post_behind_good(a, &request));
	request.wr.num_sge = -1;
	EXPECT_EQ(EINVAL, post_behind_good(a, &request));

	prepare(&request, a, IBV_WR_RDMA_WRITE, 0, 32 * KIB);
	request.wr.send_flags |= IBV_SEND_INLINE;
	EXPECT_EQ(EINVAL, post_behind_good(a, &request));
	prepare(&request, a, IBV_WR_RDMA_READ, 0, 1);
	request.wr.send_flags |= IBV_SEND_INLINE;
	EXPECT_EQ(EINVAL, post_behind_good(a, &request));
	prepare(&request, a, IBV_WR_TSO, 0, 1);
	EXPECT_EQ(EINVAL, post_behind_good(a, &request));

	EXPECT_TRUE(is_untouched(b));
	send_and_check(a, b, 0, KIB);
}

/* The lengths add up to 8 in 32 bits. */
LOOPBACK_TEST(length_sum_that_wraps)
{
	struct ibv_sge list[] = { span(a, 0, 16), span(a, 0, UINT32_MAX - 7) };
	struct ibv_port_attr port;
	struct request request;

	fill(a->memory, a->config.memory);
	prepare(&request, a, IBV_WR_RDMA_WRITE, 0, 0);
	request.wr.sg_list = list;
	request.wr.num_sge = ARRAY_SIZE(list);
	EXPECT_EQ(EINVAL, post_behind_good(a, &request));
	request.wr.send_flags |= IBV_SEND_INLINE;
	EXPECT_EQ(EINVAL, post_behind_good(a, &request));

	ASSERT_EQ(0, ibv_query_port(a->context, PORT, &port));
	prepare(&request, a, IBV_WR_RDMA_WRITE, 0, port.max_msg_sz + 1);
	EXPECT_EQ(EINVAL, post_behind_good(a, &request));
	EXPECT_TRUE(is_untouched(b));
}

LOOPBACK_TEST(operation_of_another_transport, .type = IBV_QPT_UC)
{
	struct request request;

	prepare(&request, a, IBV_WR_RDMA_READ, 0, 1);
	EXPECT_EQ(EINVAL, post_behind_good(a, &request));
}

LOOPBACK_TEST(datagram_over_largest_mtu, .type = IBV_QPT_UD)
{
	post_receive(b, 0, 8 * KIB);
	post(a, IBV_WR_SEND, 0, 4 * KIB + 1);
	completes(a, IBV_WC_LOC_LEN_ERR);
	EXPECT_TRUE(is_empty(b->cq));
}

/* A place is free again only once its completion has been polled. */
LOOPBACK_TEST(full_send_queue, .depth = 5)
{
	struct ibv_qp_init_attr granted;
	struct ibv_send_wr *refused;
	struct request request;

	ASSERT_EQ(0, ibv_query_qp(a->qp, &(struct ibv_qp_attr){}, IBV_QP_CAP, &granted));
	prepare(&request, a, IBV_WR_RDMA_WRITE, 0, MAX_INLINE);
	request.wr.send_flags |= IBV_SEND_INLINE;
	for (uint32_t i = 0; i < granted.cap.max_send_wr; i++)
		submit(a, &request);
	EXPECT_EQ(ENOMEM, ibv_post_send(a->qp, &request.wr, &refused));
	succeeds(a);
	submit(a, &request);
}

/* Each QP sends its own word to its neighbour. The fixture's two make room for them. */
LOOPBACK_TEST(all_queue_pairs_at_once)
{
	struct ibv_cq *cq = ibv_create_cq(a->context, 2 * PROMISED_QPS, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex attributes = qp_attributes(a);
	uint32_t *sent = (uint32_t *)a->memory, *received = sent + PROMISED_QPS;
	static struct ibv_qp *qps[PROMISED_QPS];
	struct address peer = end_address(a);

	ASSERT_NE(NULL, cq);
	ASSERT_LE(PROMISED_QPS, device_of(a).max_qp);
	ASSERT_EQ(0, ibv_destroy_qp(a->qp) || ibv_destroy_qp(b->qp));
	attributes.send_cq = attributes.recv_cq = cq;
	attributes.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	for (int i = 0; i < PROMISED_QPS; i++) {
		ASSERT_NE(NULL, qps[i] = ibv_create_qp_ex(a->context, &attributes))
			TH_LOG("QP %d: %m", i);
	}

	for (int i = 0; i < PROMISED_QPS; i++) {
		a->qp = qps[i];
		peer.qpn = qps[i ^ 1]->qp_num;
		end_connect(a, peer);
		post_receive(a, (PROMISED_QPS + i) * sizeof(*sent), sizeof(*sent));
	}
	for (int i = 0; i < PROMISED_QPS; i++) {
		a->qp = qps[i];
		sent[i] = i;
		post(a, IBV_WR_SEND, i * sizeof(*sent), sizeof(*sent));
	}
	for (int i = 0; i < 2 * PROMISED_QPS; i++)
		ASSERT_EQ(IBV_WC_SUCCESS, next_completion(cq).status);
	for (int i = 0; i < PROMISED_QPS; i++)
		ASSERT_EQ(i ^ 1, received[i]);

	a->qp = qps[0];
	b->qp = qps[1];
	for (int i = 2; i < PROMISED_QPS; i++)
		ASSERT_EQ(0, ibv_destroy_qp(qps[i]));
	loopback_renew(a, b);
	send_and_check(a, b, 0, KIB);
}

static int join(struct end *end, uint16_t number, uint16_t lid)
{
	union ibv_gid group = { .raw = { 0xff, 0x0e, [14] = number >> 8, number & 0xff } };

	return ibv_attach_mcast(end->qp, &group, lid);
}

/* No cgroup counts groups. */
LOOPBACK_TEST(a_context_leaves_multicast_groups_to_others)
{
	int groups = device_of(a).max_mcast_grp;
	struct end greedy, other;

	end_open(&greedy, (struct config){ .type = IBV_QPT_UD });
	end_open(&other, (struct config){ .type = IBV_QPT_UD });
	ASSERT_LE(1024, groups);
	for (int number = 0; number < groups; number++)
		ASSERT_EQ(0, join(&greedy, number, 0));
	EXPECT_EQ(ENOMEM, join(&greedy, groups, 0));
	EXPECT_EQ(0, join(&other, groups, 0));

	for (int lid = 1; lid < LIDS_IN_A_GROUP; lid++)
		ASSERT_EQ(0, join(&other, groups, lid));
	EXPECT_EQ(ENOMEM, join(&other, groups, LIDS_IN_A_GROUP));
}

LOOPBACK_TEST(a_context_leaves_half_of_the_scus_to_others)
{
	int half = DIRECT(scenicdv_scu_count)(a->context) / 2;

	for (int scu = 0; scu < half; scu++)
		ASSERT_EQ(0, DIRECT(scenicdv_claim_scu)(a->context, scu));
	EXPECT_EQ(ENOMEM, DIRECT(scenicdv_claim_scu)(a->context, half));
	EXPECT_EQ(0, DIRECT(scenicdv_claim_scu)(b->context, half));
}
