// SPDX-License-Identifier: MIT
/* What the data path costs on the bus, as the model counts it. Needs --trap-doorbells. */
#include "loopback.h"

#define LIST 16
#define ROUNDS 200

struct accesses {
	long register_reads, doorbell_reads, doorbell_writes, send_doorbells;
};

static struct accesses accesses(void)
{
	FILE *reply = popen("model-control accesses", "r");
	struct accesses counts;

	require(reply);
	require(fscanf(reply, "register-reads=%ld doorbell-reads=%ld doorbell-writes=%ld "
			      "send-doorbells=%ld", &counts.register_reads, &counts.doorbell_reads,
		       &counts.doorbell_writes, &counts.send_doorbells) == 4);
	require(!pclose(reply));
	return counts;
}

static void post_list(struct end *a)
{
	struct request requests[LIST];

	for (int i = 0; i < LIST; i++) {
		prepare(&requests[i], a, IBV_WR_RDMA_WRITE, i, 1);
		requests[i].wr.next = i + 1 < LIST ? &requests[i + 1].wr : NULL;
	}
	submit(a, requests);
}

static void post_batch(struct end *a)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);

	ibv_wr_start(qp);
	for (int i = 0; i < LIST; i++) {
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(qp, a->remote.rkey, a->remote.memory + i);
		ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->memory + i, 1);
	}
	require(!ibv_wr_complete(qp));
}

/*
 * The netdev sends a packet now and then, and the driver reads the card's status once a second.
 * Both stay far below one access for each round.
 */
static void check_rounds(struct __test_metadata *_metadata, struct end *a, void (*round)(struct end *))
{
	struct accesses before = accesses(), after;

	for (int i = 0; i < ROUNDS; i++) {
		round(a);
		for (int j = 0; j < LIST; j++)
			succeeds(a);
	}
	after = accesses();
	TH_LOG("%d lists: %ld doorbells, %ld register reads", ROUNDS,
	       after.send_doorbells - before.send_doorbells,
	       after.register_reads - before.register_reads);
	EXPECT_EQ(1, (after.send_doorbells - before.send_doorbells) / ROUNDS);
	EXPECT_EQ(0, (after.register_reads - before.register_reads) / ROUNDS);
	EXPECT_EQ(0, after.doorbell_reads);
}

LOOPBACK_TEST(a_list_rings_once_and_reads_nothing)
{
	check_rounds(_metadata, a, post_list);
}

LOOPBACK_TEST(an_extended_batch_rings_once_and_reads_nothing)
{
	check_rounds(_metadata, a, post_batch);
}
