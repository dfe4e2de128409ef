// SPDX-License-Identifier: MIT
/* Posting and polling in user space: both APIs, ring laps, threads, fork, and no system call. */
#include "loopback.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>

#define THREADS 4
#define WRITES_PER_THREAD 500

/* These stand in for the C library's, in the provider too, to count allocations. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
static _Atomic unsigned long allocations;

void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	allocations++;
	return __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
	allocations++;
	return __libc_realloc(old, size);
}

/* From here on, any system call but exit kills the process. */
static void forbid_system_calls(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};

	require(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	require(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		       &(struct sock_fprog){ ARRAY_SIZE(filter), filter }));
}

static bool spin_for_success(struct end *end)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(end->cq, 1, &wc))
		;
	return wc.status == IBV_WC_SUCCESS;
}

static void start_write(struct end *end, size_t offset)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	qp->wr_id = offset;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, end->remote.rkey, end->remote.memory + offset);
}

TEST(no_system_call_or_allocation)
{
	struct ibv_qp_ex *qp;
	struct end a, b;

	loopback_open(&a, &b, (struct config){ .depth = 4 });
	qp = ibv_qp_to_qp_ex(a.qp);
	ASSERT_NE(0, allocations);
	allocations = 0;
	forbid_system_calls();

	for (int i = 1; i <= QUEUE_DEPTH; i++) {
		ASSERT_EQ(0, ibv_req_notify_cq(b.cq, 0));
		start_send(&a, &b, 0, i);
		ibv_wr_start(qp);
		start_write(&a, KIB);
		ibv_wr_set_inline_data(qp, a.memory, i);
		ASSERT_EQ(0, ibv_wr_complete(qp));
		ASSERT_TRUE(spin_for_success(&a) && spin_for_success(&a) && spin_for_success(&b));
		ASSERT_TRUE(is_filled(b.memory, i) && is_filled(b.memory + KIB, i));
	}
	EXPECT_EQ(0, allocations);
}

/* Posts a WRITE of `pieces` times 8 bytes by one of four routes. */
static void write_pieces(struct end *a, int pieces, bool extended, bool inlined)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);
	struct ibv_data_buf buffers[MAX_SGES];
	struct ibv_sge list[MAX_SGES];
	struct request request;

	for (int i = 0; i < pieces; i++) {
		list[i] = span(a, 8 * i, 8);
		buffers[i] = (struct ibv_data_buf){ a->memory + 8 * i, 8 };
	}
	if (!extended) {
		prepare(&request, a, IBV_WR_RDMA_WRITE, 0, 0);
		request.wr.sg_list = list;
		request.wr.num_sge = pieces;
		request.wr.send_flags |= inlined ? IBV_SEND_INLINE : 0;
		submit(a, &request);
		return;
	}
	ibv_wr_start(qp);
	start_write(a, 0);
	if (inlined)
		ibv_wr_set_inline_data_list(qp, pieces, buffers);
	else
		ibv_wr_set_sge_list(qp, pieces, list);
	require(!ibv_wr_complete(qp));
}

/* Requests of every length land on the remains of others, and across the ring's end. */
LOOPBACK_TEST(ring_laps, .depth = 2, .memory = 4 * KIB)
{
	srandom(1);
	for (int i = 0; i < 400; i++) {
		int pieces = random() % (MAX_SGES + 1);

		fill(a->memory, 8 * pieces);
		write_pieces(a, pieces, random() & 1, random() & 1);
		succeeds(a);
		ASSERT_TRUE(holds_only(b, 0, 8 * pieces));
		blank(b->memory, 8 * pieces);
	}
}

LOOPBACK_TEST(signalled_request_frees_those_before_it)
{
	struct request request;

	for (int i = 1; i <= 20 * QUEUE_DEPTH; i++) {
		prepare(&request, a, IBV_WR_RDMA_WRITE, i, 1);
		request.wr.send_flags = i % QUEUE_DEPTH ? 0 : IBV_SEND_SIGNALED;
		submit(a, &request);
		if (request.wr.send_flags)
			ASSERT_EQ(i, succeeds(a).wr_id);
	}
}

LOOPBACK_TEST(aborted_or_failed_batch_posts_nothing)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);

	fill(a->memory, a->config.memory);
	ibv_wr_start(qp);
	start_write(a, 0);
	ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->memory, KIB);
	ibv_wr_abort(qp);

	ibv_wr_start(qp);
	start_write(a, 0);
	ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->memory, KIB);
	start_write(a, 0);
	ibv_wr_set_inline_data(qp, a->memory, 32 * KIB);
	EXPECT_EQ(EINVAL, ibv_wr_complete(qp));

	send_and_check(a, b, KIB, KIB);
	EXPECT_TRUE(holds_only(b, KIB, KIB));
}

LOOPBACK_TEST(extended_cq, .type = IBV_QPT_UD)
{
	struct ibv_cq_init_attr_ex attributes = { .cqe = 8, .wc_flags = IBV_WC_STANDARD_FLAGS };
	struct ibv_cq_ex *cq = ibv_create_cq_ex(b->context, &attributes);
	struct ibv_cq *classic = b->cq;
	struct ibv_poll_cq_attr poll = {};

	ASSERT_NE(NULL, cq);
	b->cq = ibv_cq_ex_to_cq(cq);
	loopback_renew(a, b);
	b->cq = classic;
	EXPECT_EQ(ENOENT, ibv_start_poll(cq, &poll));

	post_receive(b, 7, KIB);
	post(a, IBV_WR_SEND_WITH_IMM, 0, 100);
	while (ibv_start_poll(cq, &poll) == ENOENT)
		usleep(100);
	EXPECT_EQ(7, cq->wr_id);
	EXPECT_EQ(IBV_WC_SUCCESS, cq->status);
	EXPECT_EQ(IBV_WC_RECV, ibv_wc_read_opcode(cq));
	EXPECT_EQ(GRH_SIZE + 100, ibv_wc_read_byte_len(cq));
	EXPECT_EQ(IMMEDIATE, ntohl(ibv_wc_read_imm_data(cq)));
	EXPECT_EQ(b->qp->qp_num, ibv_wc_read_qp_num(cq));
	EXPECT_EQ(a->qp->qp_num, ibv_wc_read_src_qp(cq));
	EXPECT_EQ(IBV_WC_GRH | IBV_WC_WITH_IMM, ibv_wc_read_wc_flags(cq));
	EXPECT_EQ(ENOENT, ibv_next_poll(cq));
	ibv_end_poll(cq);
}

static _Atomic unsigned int tickets, completed[THREADS * WRITES_PER_THREAD];

static void *post_and_poll(void *end)
{
	for (int i = 0; i < WRITES_PER_THREAD; i++)
		post(end, IBV_WR_RDMA_WRITE, tickets++, 1);
	for (int i = 0; i < WRITES_PER_THREAD; i++)
		completed[succeeds((struct end *)end).wr_id]++;
	return NULL;
}

LOOPBACK_TEST(threads_share_a_queue, .depth = THREADS * WRITES_PER_THREAD)
{
	pthread_t threads[THREADS];

	fill(a->memory, ARRAY_SIZE(completed));
	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, post_and_poll, a));
	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
	for (size_t i = 0; i < ARRAY_SIZE(completed); i++)
		ASSERT_EQ(1, completed[i]);
	EXPECT_TRUE(holds_only(b, 0, ARRAY_SIZE(completed)));
}

/* The child overwrites its copy of the memory while the parent's requests are in flight. */
LOOPBACK_TEST(fork_under_traffic, .memory = MIB)
{
	for (int round = 0; round < 8; round++) {
		uint32_t length = MIB / 4 - round;
		int status;
		pid_t child;

		start_send(a, b, 0, length);
		ASSERT_LE(0, child = fork());
		if (!child) {
			memset(a->memory, 0, MIB);
			memset(b->memory, 0, MIB);
			exit(0);
		}
		succeeds(a);
		succeeds(b);
		send_and_check(a, b, MIB / 2, length);
		ASSERT_EQ(child, waitpid(child, &status, 0));
		ASSERT_EQ(0, status);
		ASSERT_TRUE(is_filled(b->memory, length));
	}
}
