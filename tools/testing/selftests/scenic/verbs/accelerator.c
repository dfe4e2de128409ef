// SPDX-License-Identifier: MIT
/* What a GPU would use: memory in a dma-buf, and queues that it drives itself. udmabuf stands in. */
#include "dmabuf.h"
#include "loopback.h"

#define BUFFER		(64 * PAGE)
#define LARGE_BUFFER	(64 << 20)
#define IOVA		0x5000000

LOOPBACK_TEST(a_dmabuf_is_written_and_read)
{
	const size_t offset = PAGE + 123, length = 9 * PAGE + 1;
	struct scenicdv_memory memory = new_dmabuf(BUFFER);
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(b->pd, offset, length, IOVA + 123, memory.dmabuf, DMABUF_ACCESS);

	ASSERT_NE(NULL, mr);
	close(memory.dmabuf);
	a->remote.memory = IOVA + 123;
	a->remote.rkey = mr->rkey;
	fill(a->memory, length);
	post(a, IBV_WR_RDMA_WRITE, 0, length);
	succeeds(a);
	EXPECT_TRUE(is_filled(memory.address + offset, length));
	blank(a->memory, length);
	post(a, IBV_WR_RDMA_READ, 0, length);
	succeeds(a);
	EXPECT_TRUE(is_filled(a->memory, length));

	ASSERT_EQ(0, ibv_dereg_mr(mr));
	post(a, IBV_WR_RDMA_WRITE, 0, 1);
	completes(a, IBV_WC_REM_ACCESS_ERR);
}

LOOPBACK_TEST(what_is_no_part_of_a_dmabuf_is_refused)
{
	struct scenicdv_memory memory = new_dmabuf(BUFFER);
	struct ibv_cq_init_attr_ex cq = { .cqe = BUFFER };

	EXPECT_REFUSED(EINVAL, ibv_reg_dmabuf_mr(a->pd, PAGE, BUFFER, 0, memory.dmabuf, 0));
	EXPECT_REFUSED(EINVAL, ibv_reg_dmabuf_mr(a->pd, 0, 0, 0, memory.dmabuf, 0));
	EXPECT_REFUSED(EINVAL, ibv_reg_dmabuf_mr(a->pd, 0, PAGE, 0, a->context->cmd_fd, 0));
	EXPECT_REFUSED(ENOMEM, DIRECT(scenicdv_create_cq)(a->context, &cq, &memory));
	cq.cqe = 1;
	memory.offset = BUFFER;
	EXPECT_REFUSED(EINVAL, DIRECT(scenicdv_create_cq)(a->context, &cq, &memory));
}

LOOPBACK_TEST(dmabufs_leave_room_for_other_memory)
{
	struct scenicdv_memory memory = new_dmabuf(LARGE_BUFFER);
	struct ibv_mr *mr, *last = NULL;

	/* This IOVA rules out huge pages, so each region takes as many entries as it can. */
	for (size_t length = LARGE_BUFFER; length >= PAGE; length /= 2)
		while ((mr = ibv_reg_dmabuf_mr(a->pd, 0, length, IOVA + PAGE, memory.dmabuf, 0)))
			last = mr;
	EXPECT_EQ(ENOMEM, errno);
	EXPECT_NE(NULL, ibv_reg_mr(b->pd, b->memory, PAGE, 0));
	ASSERT_EQ(0, ibv_dereg_mr(last));
	EXPECT_NE(NULL, ibv_reg_dmabuf_mr(a->pd, 0, PAGE, IOVA, memory.dmabuf, 0));
}

static void *entry_of(const struct scenicdv_ring *ring)
{
	return ring->entries + (size_t)(ring->next % ring->depth) * ring->stride;
}

static void advance(struct scenicdv_ring *ring)
{
	__sync_synchronize();
	*ring->doorbell = ++ring->next;
}

static struct scenicdv_cqe take_completion(struct scenicdv_ring *cq)
{
	struct scenicdv_cqe *entry = entry_of(cq), copy;

	await(entry->stamp == SCENICDV_STAMP(cq->next));
	copy = *entry;
	advance(cq);
	require(copy.status == IBV_WC_SUCCESS);
	return copy;
}

static void write_by_hand(struct end *end, struct scenicdv_qp *qp, uint32_t length, bool pushed)
{
	struct {
		struct scenicdv_send_wqe header;
		struct ibv_sge segment;
	} wqe = {
		{ .opcode = SCENICDV_OP_WRITE, .flags = IBV_SEND_SIGNALED, .segments = 1, .length = length,
		  .remote_addr = end->remote.memory, .rkey = end->remote.rkey },
		span(end, 0, length),
	};

	memcpy(entry_of(&qp->send), &wqe, sizeof(wqe));
	wqe.header.stamp = SCENICDV_STAMP(qp->send.next);
	if (pushed)
		memcpy((void *)qp->push, &wqe, sizeof(wqe));
	advance(&qp->send);
}

static void receive_by_hand(struct end *end, struct scenicdv_ring *ring, uint32_t length)
{
	struct scenicdv_receive_wqe *header = entry_of(ring);

	*header = (struct scenicdv_receive_wqe){ .segments = 1 };
	*(struct ibv_sge *)(header + 1) = span(end, 0, length);
	advance(ring);
}

/* Gives `a` a CQ and a QP in `memory`, and goes round their rings with no call of the provider. */
static void drive_queues_in(struct scenicdv_memory memory, struct end *a, struct end *b)
{
	struct ibv_cq_init_attr_ex cq_attributes = { .cqe = 8 };
	struct ibv_qp_init_attr_ex attributes = qp_attributes(a);
	long pushed = card_counter(a, "pushed_wqes"), laps;
	struct scenicdv_ring cq;
	struct scenicdv_qp qp;
	struct ibv_cq *own;

	require(own = ibv_cq_ex_to_cq(DIRECT(scenicdv_create_cq)(a->context, &cq_attributes, &memory)));
	require(!DIRECT(scenicdv_query_cq)(own, &cq) && cq.entries == memory.address);
	memory.address += PAGE;
	memory.offset += memory.dmabuf < 0 ? 0 : PAGE;
	memory.length -= PAGE;
	attributes.send_cq = attributes.recv_cq = own;
	require(!ibv_destroy_qp(a->qp));
	require(a->qp = DIRECT(scenicdv_create_qp)(a->context, &attributes, &memory));
	qp_move(b->qp, IBV_QPS_RESET);
	qp_connect(a, a->qp, end_address(b));
	qp_connect(b, b->qp, end_address(a));
	require(!DIRECT(scenicdv_query_qp)(a->qp, &qp) && qp.send.entries == memory.address && qp.push);

	laps = 4 * qp.send.depth;
	for (uint32_t length = 1; length <= laps; length++) {
		fill(a->memory, length);
		write_by_hand(a, &qp, length, length % 2);
		require(take_completion(&cq).index == qp.send.next - 1);
		require(is_filled(b->memory, length));
	}
	require(card_counter(a, "pushed_wqes") == pushed + laps / 2);

	receive_by_hand(a, &qp.receive, KIB);
	fill(b->memory, 999);
	post(b, IBV_WR_SEND, 0, 999);
	require(take_completion(&cq).byte_len == 999 && is_filled(a->memory, 999));
	attributes = qp_attributes(a);
	require(!ibv_destroy_qp(a->qp) && !ibv_destroy_cq(own));
	require(a->qp = ibv_create_qp_ex(a->context, &attributes));
}

LOOPBACK_TEST(queues_in_a_dmabuf_are_driven_by_hand)
{
	drive_queues_in(new_dmabuf(BUFFER), a, b);
}

LOOPBACK_TEST(so_are_queues_in_the_callers_own_memory)
{
	drive_queues_in((struct scenicdv_memory){ aligned_alloc(PAGE, BUFFER), BUFFER, -1, 0 }, a, b);
}
