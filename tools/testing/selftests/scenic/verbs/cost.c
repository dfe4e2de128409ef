// SPDX-License-Identifier: MIT
/*
 * The instructions that the data path takes. They are counted by single-stepping, so the figures
 * do not depend on the machine or on its emulation.
 */
#include "loopback.h"

#include <signal.h>
#include <x86intrin.h>

#define TRAP_FLAG 0x100
#define BATCH 16
#define SMALL 64

#define POST_BUDGET 100
#define COMPLETION_BUDGET 60

static volatile sig_atomic_t steps;

static void count_step(int signal)
{
	steps++;
}

static __attribute__((noinline)) void trace(bool on)
{
	__writeeflags(on ? __readeflags() | TRAP_FLAG : __readeflags() & ~TRAP_FLAG);
}

static int steps_in(int (*verb)(), void *object, uintptr_t second, void *third, int *result)
{
	steps = 0;
	trace(true);
	*result = verb(object, second, third);
	trace(false);
	return steps;
}

static __attribute__((naked)) int nothing()
{
	asm("ret");
}

/* Counts from the verb's first instruction to its return. */
static int cost_of(int (*verb)(), void *object, uintptr_t second, void *third, int expected)
{
	int result, frame, total;

	signal(SIGTRAP, count_step);
	frame = steps_in(nothing, NULL, 0, NULL, &result) - 1;
	total = steps_in(verb, object, second, third, &result);
	require(result == expected);
	return total - frame;
}

static int cost_of_post(struct end *end, struct request *request)
{
	struct ibv_send_wr *refused;

	return cost_of(end->context->ops.post_send, end->qp, (uintptr_t)&request->wr, &refused, 0);
}

static int cost_of_poll(struct end *end, int room, int expected)
{
	struct ibv_wc completions[BATCH];

	return cost_of(end->context->ops.poll_cq, end->cq, room, completions, expected);
}

LOOPBACK_TEST(posting)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	struct ibv_sge sge = span(b, 0, SMALL);
	struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 }, *refused;
	struct request requests[BATCH];
	int cost;

	cost = cost_of(b->context->ops.post_recv, b->qp, (uintptr_t)&receive, &refused, 0);
	TH_LOG("receive: %d", cost);
	EXPECT_LE(cost, POST_BUDGET);

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		prepare(requests, a, opcodes[i], 0, SMALL);
		cost = cost_of_post(a, requests);
		TH_LOG("%s: %d", ibv_wr_opcode_str(opcodes[i]), cost);
		EXPECT_LE(cost, POST_BUDGET);
	}

	prepare(requests, a, IBV_WR_RDMA_WRITE, 0, SMALL);
	requests->wr.send_flags |= IBV_SEND_INLINE;
	TH_LOG("inline WRITE: %d", cost_of_post(a, requests));

	for (int i = 0; i < BATCH; i++) {
		prepare(&requests[i], a, IBV_WR_RDMA_WRITE, 0, SMALL);
		requests[i].wr.next = i + 1 < BATCH ? &requests[i + 1].wr : NULL;
	}
	TH_LOG("each WRITE of a list of %d: %d", BATCH, cost_of_post(a, requests) / BATCH);
}

LOOPBACK_TEST(polling)
{
	int lone, each;

	TH_LOG("empty CQ: %d", cost_of_poll(b, 1, 0));
	for (int i = 0; i <= BATCH; i++) {
		start_send(a, b, 0, SMALL);
		succeeds(a);
	}
	lone = cost_of_poll(b, 1, 1);
	each = (cost_of_poll(b, BATCH, BATCH) - lone) / (BATCH - 1);
	TH_LOG("one completion: %d, and each further one of its queue: %d", lone, each);
	EXPECT_LE(each, COMPLETION_BUDGET);
}
