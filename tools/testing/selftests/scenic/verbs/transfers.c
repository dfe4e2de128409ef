// SPDX-License-Identifier: MIT
/* RC SEND, WRITE and READ between two hosts, from 0 B to 1 MiB, byte for byte. */
#include "wire.h"

/* Odd, so that messages straddle pages and words. */
#define OFFSET 4093
#define LAST_PSN 0xffffff

static const uint32_t sizes[] = {
	0, 1, 2, 3, 64, 1023, 1024, 1025, 4096, 9000, 64 * KIB + 1, MIB,
};

static void transfer(FIXTURE_DATA(wire) *self, enum ibv_wr_opcode opcode, uint32_t size)
{
	bool source = self->requester != (opcode == IBV_WR_RDMA_READ);
	bool receives = !self->requester && opcode == IBV_WR_SEND;
	struct end *end = &self->end;

	if (source)
		fill(end->memory + OFFSET, size);
	if (receives)
		post_receive(end, OFFSET, size);
	barrier(self);

	if (self->requester) {
		post(end, opcode, OFFSET, size);
		require(succeeds(end).wr_id == OFFSET);
	}
	if (receives)
		require(succeeds(end).byte_len == size);
	barrier(self);

	if (!holds_only(end, OFFSET, size))
		give_up(__FILE__, __LINE__, "wrong data after %u bytes", size);
	require(is_empty(end->cq));
	blank(end->memory + OFFSET, size);
}

/* The PSN wraps in the middle of a message of several packets. */
static void transfer_each_size(FIXTURE_DATA(wire) *self, enum ibv_wr_opcode opcode)
{
	connect_ends(self, (struct config){ .memory = MIB + 8 * KIB, .psn = LAST_PSN - 16 });
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		transfer(self, opcode, sizes[i]);
}

WIRE_TEST(send)
{
	transfer_each_size(self, IBV_WR_SEND);
}

WIRE_TEST(write)
{
	transfer_each_size(self, IBV_WR_RDMA_WRITE);
}

WIRE_TEST(read)
{
	transfer_each_size(self, IBV_WR_RDMA_READ);
}

/* A full queue of mixed requests completes in order, each once. */
WIRE_TEST(pipeline)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE };
	const uint32_t size = 9000;
	struct end *end = connect_ends(self, (struct config){ .memory = QUEUE_DEPTH * size });
	struct request requests[QUEUE_DEPTH];

	for (size_t i = 0; i < QUEUE_DEPTH; i++) {
		enum ibv_wr_opcode opcode = opcodes[i % ARRAY_SIZE(opcodes)];

		if (self->requester != (opcode == IBV_WR_RDMA_READ))
			fill(end->memory + i * size, size - i);
		if (!self->requester && opcode == IBV_WR_SEND)
			post_receive(end, i * size, size);
		prepare(&requests[i], end, opcode, i * size, size - i);
		if (i)
			requests[i - 1].wr.next = &requests[i].wr;
	}
	barrier(self);

	if (self->requester)
		submit(end, requests);
	for (size_t i = 0; i < QUEUE_DEPTH; i++)
		if (self->requester || requests[i].wr.opcode == IBV_WR_SEND)
			ASSERT_EQ(i * size, succeeds(end).wr_id);
	barrier(self);

	EXPECT_TRUE(is_empty(end->cq));
	for (size_t i = 0; i < QUEUE_DEPTH; i++) {
		EXPECT_TRUE(is_filled(end->memory + i * size, size - i));
		EXPECT_TRUE(is_blank(end->memory + (i + 1) * size - i, i));
	}
}
