// SPDX-License-Identifier: MIT
/* Who reaches a stream compute unit, and completion counters. compute/ tests the operators. */
#include "direct.h"
#include "loopback.h"

#include <sys/wait.h>

#define PASS		0
#define REDUCE		1
#define AES		2
#define COMPRESS	4
#define OTHER_PASS	5
#define SECRET		0x9f3c7a2b6e41d8c5

static struct scenicdv_scu status_of(struct end *end, unsigned int scu)
{
	struct scenicdv_scu status;

	require(!DIRECT(scenicdv_query_scu)(end->context, scu, &status));
	return status;
}

static uint64_t first_register(struct end *end, unsigned int scu)
{
	uint64_t value;

	require(!DIRECT(scenicdv_read_scu)(end->context, scu, 0, &value));
	return value;
}

/* Connects both ends anew, with that of `a` attached to these SCUs. */
static void reconnect_through(struct end *a, struct end *b, uint32_t scus)
{
	struct ibv_qp_init_attr_ex attributes = qp_attributes(a);

	require(!ibv_destroy_qp(a->qp) && (a->qp = ibv_create_qp_ex(a->context, &attributes)));
	require(!DIRECT(scenicdv_attach_scus)(a->qp, scus));
	qp_move(b->qp, IBV_QPS_RESET);
	qp_connect(a, a->qp, end_address(b));
	qp_connect(b, b->qp, end_address(a));
}

LOOPBACK_TEST(only_its_holder_reaches_a_unit)
{
	struct ibv_qp_init_attr_ex attributes = qp_attributes(b);
	struct ibv_qp *qp = ibv_create_qp_ex(b->context, &attributes);
	uint64_t value;

	ASSERT_LE(4, DIRECT(scenicdv_scu_count)(a->context));
	EXPECT_EQ(ENXIO, DIRECT(scenicdv_claim_scu)(a->context, DIRECT(scenicdv_scu_count)(a->context)));
	EXPECT_EQ(EACCES, DIRECT(scenicdv_read_scu)(a->context, PASS, 0, &value));
	ASSERT_EQ(0, DIRECT(scenicdv_claim_scu)(a->context, PASS));
	EXPECT_EQ(0, DIRECT(scenicdv_write_scu)(a->context, PASS, 0, SECRET));
	EXPECT_EQ(EINVAL, DIRECT(scenicdv_write_scu)(a->context, PASS, 16, 0));

	EXPECT_EQ(SCENICDV_HOLDER_OTHER, status_of(b, PASS).holder);
	EXPECT_EQ(EBUSY, DIRECT(scenicdv_claim_scu)(b->context, PASS));
	EXPECT_EQ(EACCES, DIRECT(scenicdv_read_scu)(b->context, PASS, 0, &value));
	EXPECT_EQ(EACCES, DIRECT(scenicdv_write_scu)(b->context, PASS, 0, 0));
	EXPECT_EQ(EACCES, DIRECT(scenicdv_release_scu)(b->context, PASS));
	EXPECT_EQ(EACCES, DIRECT(scenicdv_attach_scus)(qp, 1 << PASS));
	EXPECT_EQ(SECRET, first_register(a, PASS));

	ASSERT_EQ(0, DIRECT(scenicdv_release_scu)(a->context, PASS));
	ASSERT_EQ(0, DIRECT(scenicdv_claim_scu)(b->context, PASS));
	EXPECT_EQ(0, first_register(b, PASS));
	ASSERT_EQ(0, ibv_destroy_qp(qp));
}

LOOPBACK_TEST(a_killed_holder_leaves_nothing)
{
	pid_t child = fork();
	struct end one, two;
	int status;

	if (!child) {
		loopback_open(&one, &two, (struct config){});
		require(!DIRECT(scenicdv_claim_scu)(one.context, PASS));
		require(!DIRECT(scenicdv_write_scu)(one.context, PASS, 0, SECRET));
		reconnect_through(&one, &two, 1 << PASS);
		post(&one, IBV_WR_RDMA_WRITE, 0, 64 * KIB);
		raise(SIGKILL);
	}
	ASSERT_EQ(child, waitpid(child, &status, 0));
	ASSERT_EQ(SIGKILL, WTERMSIG(status));
	ASSERT_EQ(0, DIRECT(scenicdv_claim_scu)(a->context, PASS));
	EXPECT_EQ(0, first_register(a, PASS));
	EXPECT_EQ(0, status_of(a, PASS).sent_bytes);
}

LOOPBACK_TEST(an_attached_qp_goes_through_its_unit_and_keeps_it)
{
	const float values[] = { 1, -2 };

	ASSERT_EQ(0, DIRECT(scenicdv_claim_scu)(a->context, COMPRESS));
	EXPECT_STREQ("compress", status_of(a, COMPRESS).operator_name);
	EXPECT_EQ(EINVAL, DIRECT(scenicdv_attach_scus)(a->qp, 1 << COMPRESS));
	reconnect_through(a, b, 1 << COMPRESS);
	EXPECT_TRUE(card_says(a->qp, "scu 4"));
	memcpy(a->memory, values, sizeof(values));
	post(a, IBV_WR_RDMA_WRITE, 0, sizeof(values));
	succeeds(a);
	EXPECT_EQ(0, memcmp(b->memory, "\x80\x3f\x00\xc0", 4));
	send_and_check(a, b, 0, 5 * KIB);
	EXPECT_EQ(EBUSY, DIRECT(scenicdv_release_scu)(a->context, COMPRESS));
}

LOOPBACK_TEST(a_unit_is_either_shared_or_claimed)
{
	struct ibv_qp_init_attr_ex attributes[] = { qp_attributes(a), qp_attributes(b) };
	struct ibv_qp *one = ibv_create_qp_ex(a->context, &attributes[0]);
	struct ibv_qp *two = ibv_create_qp_ex(b->context, &attributes[1]);

	EXPECT_EQ(EINVAL, DIRECT(scenicdv_share_scus)(one, 1 << AES));
	ASSERT_EQ(0, DIRECT(scenicdv_share_scus)(one, 1 << REDUCE));
	ASSERT_EQ(0, DIRECT(scenicdv_share_scus)(two, 1 << REDUCE));
	EXPECT_EQ(EACCES, DIRECT(scenicdv_write_scu)(a->context, REDUCE, 0, 1));
	ASSERT_EQ(0, ibv_destroy_qp(one));
	EXPECT_EQ(EBUSY, DIRECT(scenicdv_claim_scu)(a->context, REDUCE));
	ASSERT_EQ(0, DIRECT(scenicdv_share_scus)(two, 0));
	ASSERT_EQ(0, DIRECT(scenicdv_claim_scu)(a->context, REDUCE));
	EXPECT_EQ(EBUSY, DIRECT(scenicdv_share_scus)(two, 1 << REDUCE));
	ASSERT_EQ(0, ibv_destroy_qp(two));
}

LOOPBACK_TEST(a_tag_tells_a_shared_unit_what_to_do)
{
	struct ibv_qp_init_attr_ex attributes = qp_attributes(b);
	double *ours = (double *)a->memory, *theirs = (double *)b->memory;
	struct request request;

	require(!ibv_destroy_qp(b->qp) && (b->qp = ibv_create_qp_ex(b->context, &attributes)));
	ASSERT_EQ(0, DIRECT(scenicdv_share_scus)(b->qp, 1 << REDUCE));
	qp_move(a->qp, IBV_QPS_RESET);
	qp_connect(a, a->qp, end_address(b));
	qp_connect(b, b->qp, end_address(a));
	*ours = 1.5, *theirs = -4;
	prepare(&request, a, IBV_WR_RDMA_WRITE, 0, sizeof(*ours));
	request.wr.wr.rdma.remote_addr += SCENICDV_TAG(SCENICDV_PRODUCT, SCENICDV_F64);
	submit(a, &request);
	succeeds(a);
	EXPECT_TRUE(*theirs == -6);
}

LOOPBACK_TEST(a_hash_chooses_among_several_units)
{
	ASSERT_EQ(0, DIRECT(scenicdv_claim_scu)(a->context, PASS));
	ASSERT_EQ(0, DIRECT(scenicdv_claim_scu)(a->context, OTHER_PASS));
	for (int flow = 0; flow < 24; flow++) {
		reconnect_through(a, b, 1 << PASS | 1 << OTHER_PASS);
		post(a, IBV_WR_RDMA_WRITE, 0, 1);
		succeeds(a);
	}
	EXPECT_EQ(24, status_of(a, PASS).sent_bytes + status_of(a, OTHER_PASS).sent_bytes);
	EXPECT_NE(0, status_of(a, PASS).sent_bytes * status_of(a, OTHER_PASS).sent_bytes);
}

/* The card has one unit that runs aes, so the sealed QP is connected to itself. */
LOOPBACK_TEST(aes_seals_its_qp_and_closes_the_others_of_its_pd)
{
	struct ibv_qp_init_attr_ex attributes = qp_attributes(a);
	struct end sealed = *a;
	struct request request;
	struct ibv_wc wc;

	ASSERT_EQ(0, DIRECT(scenicdv_claim_scu)(a->context, PASS));
	ASSERT_EQ(0, DIRECT(scenicdv_claim_scu)(a->context, AES));
	ASSERT_EQ(0, DIRECT(scenicdv_write_scu)(a->context, AES, 0, SECRET));
	ASSERT_EQ(0, DIRECT(scenicdv_write_scu)(a->context, AES, 1, ~SECRET));
	require(sealed.qp = ibv_create_qp_ex(a->context, &attributes));
	EXPECT_EQ(EINVAL, DIRECT(scenicdv_attach_scus)(sealed.qp, 1 << AES | 1 << PASS));
	ASSERT_EQ(0, DIRECT(scenicdv_attach_scus)(sealed.qp, 1 << AES));
	sealed.remote = end_address(&sealed);
	qp_connect(&sealed, sealed.qp, sealed.remote);

	fill(a->memory, 5 * KIB);
	post_receive(&sealed, 0, 0);
	prepare(&request, &sealed, IBV_WR_RDMA_WRITE_WITH_IMM, 0, 5 * KIB);
	request.wr.wr.rdma.remote_addr += 8 * KIB;
	submit(&sealed, &request);
	wc = succeeds(&sealed);
	EXPECT_EQ(5 * KIB, wc.byte_len);
	EXPECT_EQ(request.wr.imm_data, wc.imm_data);
	EXPECT_EQ(IBV_WC_RDMA_WRITE, succeeds(&sealed).opcode);
	EXPECT_TRUE(is_filled(a->memory + 8 * KIB, 5 * KIB));
	EXPECT_EQ(5 * KIB + 40, status_of(a, AES).sent_bytes);

	send_and_check(b, a, 16 * KIB, 100);
	fill(b->memory + 32 * KIB, 100);
	post(b, IBV_WR_RDMA_WRITE, 32 * KIB, 100);
	completes(b, IBV_WC_REM_ACCESS_ERR);
	EXPECT_TRUE(is_blank(a->memory + 32 * KIB, 100));
	ASSERT_EQ(0, ibv_destroy_qp(sealed.qp));
}

/* They lie at the end of its memory. */
static struct scenicdv_counters *start_counting(struct end *end)
{
	struct scenicdv_counters *counters = (void *)(end->memory + 63 * KIB);

	require(!DIRECT(scenicdv_set_counters)(end->qp, end->mr, counters));
	return counters;
}

LOOPBACK_TEST(counters_need_no_completion)
{
	struct scenicdv_counters *near = start_counting(a), *far = start_counting(b), outside;
	struct request request;

	EXPECT_EQ(EINVAL, DIRECT(scenicdv_set_counters)(a->qp, a->mr, &outside));
	fill(a->memory, 9 * KIB);
	for (int count = 0; count < 5; count++) {
		prepare(&request, a, count % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 0, 9 * KIB);
		request.wr.send_flags = 0;
		submit(a, &request);
	}
	await(far->remote_write == 3);
	EXPECT_TRUE(is_filled(b->memory, 9 * KIB));
	await(near->local_write == 3 && near->local_read == 2 && far->remote_read == 2);
	EXPECT_TRUE(is_empty(a->cq));
}

LOOPBACK_TEST(the_card_forwards_once_a_count_is_reached)
{
	struct scenicdv_counters *near = start_counting(a), *far = start_counting(b);
	struct ibv_sge word = { (uintptr_t)&far->remote_write, sizeof(uint64_t), b->mr->lkey };

	fill(b->memory + KIB, 100);
	ASSERT_EQ(0, DIRECT(scenicdv_post_wait)(b->qp, 7, IBV_SEND_SIGNALED, &word, 2));
	post(b, IBV_WR_RDMA_WRITE, KIB, 100);
	post(a, IBV_WR_RDMA_WRITE, 0, 8);
	succeeds(a);
	EXPECT_TRUE(is_empty(b->cq) && !near->remote_write);
	post(a, IBV_WR_RDMA_WRITE, 0, 8);
	EXPECT_EQ(SCENICDV_WC_WAIT, succeeds(b).opcode);
	succeeds(b);
	EXPECT_TRUE(is_filled(a->memory + KIB, 100));
}

LOOPBACK_TEST(advice_warms_the_tlb, .memory = MIB)
{
	struct ibv_sge source = span(a, 0, MIB), target = span(b, 0, MIB), beyond = span(a, 1, MIB);
	long misses;

	EXPECT_EQ(EINVAL, ibv_advise_mr(a->pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &beyond, 1));
	EXPECT_EQ(EINVAL, ibv_advise_mr(a->pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &target, 1));
	ASSERT_EQ(0, ibv_advise_mr(a->pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &source, 1));
	ASSERT_EQ(0, ibv_advise_mr(b->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, &target, 1));
	misses = card_counter(a, "tlb_small_misses") + card_counter(a, "tlb_huge_misses");
	post(a, IBV_WR_RDMA_WRITE, 0, MIB);
	succeeds(a);
	EXPECT_EQ(misses, card_counter(a, "tlb_small_misses") + card_counter(a, "tlb_huge_misses"));
}

LOOPBACK_TEST(a_small_request_on_an_idle_queue_is_pushed)
{
	long before = card_counter(a, "pushed_wqes");

	for (int count = 0; count < 3; count++)
		send_and_check(a, b, 0, 100);
	EXPECT_EQ(before + 3, card_counter(a, "pushed_wqes"));
}
