// SPDX-License-Identifier: MIT
/* Every transport and operation beyond plain RC transfers, between two hosts. */
#include "wire.h"

#include <arpa/inet.h>

/* Several packets at an MTU of 1024, the last one padded. */
#define SIZE 2999
#define DATAGRAM 999

/* Moves `size` bytes with an operation that consumes a receive, and returns the completion. */
static struct ibv_wc deliver(FIXTURE_DATA(wire) *self, struct request *request)
{
	struct end *end = &self->end;
	size_t header = end->config.type == IBV_QPT_UD ? GRH_SIZE : 0;
	uint32_t size = request->sge.length;
	struct ibv_wc wc;

	if (self->requester)
		fill(end->memory, size);
	else
		post_receive(end, 0, header + size);
	barrier(self);
	if (self->requester)
		submit(end, request);
	wc = succeeds(end);
	require(wc.qp_num == end->qp->qp_num);
	if (!self->requester) {
		require(wc.byte_len == header + size);
		require(is_filled(end->memory + header, size));
	}
	return wc;
}

static void exchange(FIXTURE_DATA(wire) *self, struct config config, enum ibv_wr_opcode opcode)
{
	struct end *end = connect_ends(self, config);
	bool writes = opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	struct request request;
	struct ibv_wc wc;

	prepare(&request, end, opcode, 0, config.type == IBV_QPT_UD ? DATAGRAM : SIZE);
	wc = deliver(self, &request);
	if (self->requester) {
		require(wc.opcode == (writes ? IBV_WC_RDMA_WRITE : IBV_WC_SEND));
		return;
	}
	require(wc.opcode == (writes ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV));
	if (opcode == IBV_WR_SEND)
		require(!(wc.wc_flags & IBV_WC_WITH_IMM));
	else
		require(wc.wc_flags & IBV_WC_WITH_IMM && ntohl(wc.imm_data) == IMMEDIATE);
}

#define EXCHANGE_TEST(name, opcode, ...)					\
	WIRE_TEST(name)								\
	{									\
		exchange(self, (struct config){ __VA_ARGS__ }, opcode);		\
	}

EXCHANGE_TEST(rc_send, IBV_WR_SEND, .type = IBV_QPT_RC)
EXCHANGE_TEST(rc_send_immediate, IBV_WR_SEND_WITH_IMM, .type = IBV_QPT_RC)
EXCHANGE_TEST(rc_write_immediate, IBV_WR_RDMA_WRITE_WITH_IMM, .type = IBV_QPT_RC)
EXCHANGE_TEST(rc_shared_receive, IBV_WR_SEND, .type = IBV_QPT_RC, .with_srq = true)
EXCHANGE_TEST(uc_send, IBV_WR_SEND, .type = IBV_QPT_UC)
EXCHANGE_TEST(uc_send_immediate, IBV_WR_SEND_WITH_IMM, .type = IBV_QPT_UC)
EXCHANGE_TEST(uc_write_immediate, IBV_WR_RDMA_WRITE_WITH_IMM, .type = IBV_QPT_UC)
EXCHANGE_TEST(ud_send_immediate, IBV_WR_SEND_WITH_IMM, .type = IBV_QPT_UD)
EXCHANGE_TEST(ud_shared_receive, IBV_WR_SEND, .type = IBV_QPT_UD, .with_srq = true)

/* An empty SEND behind a request shows the responder that the request has been served. */
static void chase(FIXTURE_DATA(wire) *self)
{
	struct request request;

	prepare(&request, &self->end, IBV_WR_SEND, 0, 0);
	deliver(self, &request);
}

WIRE_TEST(uc_write)
{
	struct end *end = connect_ends(self, (struct config){ .type = IBV_QPT_UC });

	if (self->requester) {
		fill(end->memory, SIZE);
		post(end, IBV_WR_RDMA_WRITE, 0, SIZE);
		succeeds(end);
	}
	chase(self);
	EXPECT_TRUE(holds_only(end, 0, SIZE));
}

/* The receiver finds the way back from the completion and the network header alone. */
WIRE_TEST(ud_reply)
{
	struct end *end = connect_ends(self, (struct config){ .type = IBV_QPT_UD });
	struct request request;
	struct ibv_wc wc;

	prepare(&request, end, IBV_WR_SEND, 0, DATAGRAM);
	wc = deliver(self, &request);
	if (!self->requester) {
		ASSERT_TRUE(wc.wc_flags & IBV_WC_GRH);
		ASSERT_EQ(end->remote.qpn, wc.src_qp);
		end->ah = ibv_create_ah_from_wc(end->pd, &wc, (struct ibv_grh *)end->memory, PORT);
		ASSERT_NE(NULL, end->ah);
	}
	self->requester = !self->requester;
	prepare(&request, end, IBV_WR_SEND, 0, DATAGRAM - 1);
	deliver(self, &request);
}

/* Soft-RoCE receives through the IP stack, which must be in the group too. */
static void join_ip_group(const struct end *end, union ibv_gid group)
{
	struct ipv6_mreq ipv6 = { .ipv6mr_interface = end->gid.ndev_ifindex };
	struct ip_mreqn ipv4 = { .imr_ifindex = end->gid.ndev_ifindex };
	int fd = socket(AF_INET6, SOCK_DGRAM, 0);

	memcpy(&ipv6.ipv6mr_multiaddr, group.raw, sizeof(group));
	ipv4.imr_multiaddr.s_addr = ipv6.ipv6mr_multiaddr.s6_addr32[3];
	if (IN6_IS_ADDR_V4MAPPED(&ipv6.ipv6mr_multiaddr))
		require(!setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &ipv4, sizeof(ipv4)));
	else
		require(!setsockopt(fd, IPPROTO_IPV6, IPV6_JOIN_GROUP, &ipv6, sizeof(ipv6)));
}

WIRE_TEST(ud_multicast)
{
	struct end *end = connect_ends(self, (struct config){ .type = IBV_QPT_UD });
	union ibv_gid group = aim_at_group(end);
	struct request request;

	if (!self->requester) {
		join_ip_group(end, group);
		ASSERT_EQ(0, ibv_attach_mcast(end->qp, &group, 0));
	}
	prepare(&request, end, IBV_WR_SEND, 0, DATAGRAM);
	deliver(self, &request);
	if (!self->requester)
		ASSERT_EQ(0, ibv_detach_mcast(end->qp, &group, 0));
}

/* Inline data needs no key, and its buffer is free as soon as it is posted. */
WIRE_TEST(inline_data)
{
	struct end *end = connect_ends(self, (struct config){});
	uint8_t data[MAX_INLINE];
	struct request request;

	if (self->requester) {
		prepare(&request, end, IBV_WR_RDMA_WRITE, 0, sizeof(data));
		request.sge = (struct ibv_sge){ (uintptr_t)data, sizeof(data), BAD_KEY };
		request.wr.send_flags |= IBV_SEND_INLINE;
		fill(data, sizeof(data));
		submit(end, &request);
		explicit_bzero(data, sizeof(data));
		succeeds(end);
	}
	barrier(self);
	if (!self->requester)
		EXPECT_TRUE(holds_only(end, 0, sizeof(data)));
}

/* Each side cuts the message differently, and lists the pieces against the order in memory. */
WIRE_TEST(scatter_gather)
{
	struct end *end = connect_ends(self, (struct config){});
	uint8_t message[MAX_SGES * (300 + MAX_SGES - 1)];
	struct ibv_sge list[MAX_SGES];
	struct request request;
	size_t done = 0;

	fill(message, sizeof(message));
	for (int i = 0; i < MAX_SGES; i++) {
		list[i] = span(end, (MAX_SGES - i) * KIB,
			       300 + 2 * (self->requester ? i : MAX_SGES - 1 - i));
		if (self->requester)
			memcpy((void *)list[i].addr, message + done, list[i].length);
		done += list[i].length;
	}
	if (self->requester) {
		prepare(&request, end, IBV_WR_SEND, 0, 0);
		request.wr.sg_list = list;
		request.wr.num_sge = MAX_SGES;
		submit(end, &request);
	} else {
		post_receive_list(end, 0, list, MAX_SGES);
	}
	succeeds(end);

	done = 0;
	for (int i = 0; i < MAX_SGES; i++) {
		EXPECT_EQ(0, memcmp((void *)list[i].addr, message + done, list[i].length));
		EXPECT_TRUE(is_blank((void *)list[i].addr + list[i].length, KIB - list[i].length));
		done += list[i].length;
	}
}

/* A fenced WRITE does not start before the READ that fills its source is complete. */
WIRE_TEST(fence)
{
	struct end *end = connect_ends(self, (struct config){});
	struct request read, write;

	if (!self->requester)
		fill(end->memory, SIZE);
	barrier(self);
	if (self->requester) {
		prepare(&read, end, IBV_WR_RDMA_READ, 0, SIZE);
		prepare(&write, end, IBV_WR_RDMA_WRITE, 0, SIZE);
		write.wr.wr.rdma.remote_addr += SIZE;
		write.wr.send_flags |= IBV_SEND_FENCE;
		read.wr.next = &write.wr;
		submit(end, &read);
		EXPECT_EQ(IBV_WC_RDMA_READ, succeeds(end).opcode);
		EXPECT_EQ(IBV_WC_RDMA_WRITE, succeeds(end).opcode);
	}
	barrier(self);
	if (!self->requester)
		EXPECT_TRUE(is_filled(end->memory + SIZE, SIZE));
}

/* Returns what the responder's first word held. */
static uint64_t atomic(struct end *end, enum ibv_wr_opcode opcode, uint64_t operand, uint64_t swap)
{
	bool adds = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	struct request request;

	prepare(&request, end, opcode, 0, sizeof(uint64_t));
	request.wr.wr.atomic.compare_add = operand;
	request.wr.wr.atomic.swap = swap;
	submit(end, &request);
	require(succeeds(end).opcode == (adds ? IBV_WC_FETCH_ADD : IBV_WC_COMP_SWAP));
	return *(uint64_t *)end->memory;
}

WIRE_TEST(atomics)
{
	const uint64_t first = 0x01020304ffffffff, last = 0x1122334455667788;
	struct end *end = connect_ends(self, (struct config){});
	uint64_t *word = (uint64_t *)end->memory;

	if (!self->requester)
		*word = first;
	barrier(self);
	if (self->requester) {
		EXPECT_EQ(first, atomic(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0));
		EXPECT_EQ(first + 2, atomic(end, IBV_WR_ATOMIC_CMP_AND_SWP, first, 0));
		EXPECT_EQ(first + 2, atomic(end, IBV_WR_ATOMIC_CMP_AND_SWP, first + 2, last));
	}
	barrier(self);
	if (!self->requester)
		EXPECT_EQ(last, *word);
}

WIRE_TEST(atomic_write_and_flush)
{
	struct end *end = connect_ends(self, (struct config){});
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);
	uint64_t word;

	if (self->requester) {
		fill(&word, sizeof(word));
		ibv_wr_start(qp);
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_atomic_write(qp, end->remote.rkey, end->remote.memory, &word);
		ibv_wr_flush(qp, end->remote.rkey, end->remote.memory, sizeof(word),
			     IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
		ASSERT_EQ(0, ibv_wr_complete(qp));
		EXPECT_EQ(IBV_WC_ATOMIC_WRITE, succeeds(end).opcode);
		EXPECT_EQ(IBV_WC_FLUSH, succeeds(end).opcode);
	}
	barrier(self);
	if (!self->requester)
		EXPECT_TRUE(holds_only(end, 0, sizeof(word)));
}

WIRE_TEST(send_invalidates_window)
{
	struct end *end = connect_ends(self, (struct config){});
	struct request request;
	struct ibv_wc wc;
	uint32_t rkey = 0;

	if (!self->requester)
		rkey = bind_window(end, 0, SIZE, IBV_ACCESS_REMOTE_WRITE)->rkey;
	end->remote.rkey = rkey;
	trade(self, &end->remote.rkey, sizeof(rkey));
	if (self->requester) {
		post(end, IBV_WR_RDMA_WRITE, 0, SIZE);
		succeeds(end);
	}

	prepare(&request, end, IBV_WR_SEND_WITH_INV, 0, SIZE);
	request.wr.invalidate_rkey = end->remote.rkey;
	wc = deliver(self, &request);
	barrier(self);
	if (self->requester) {
		post(end, IBV_WR_RDMA_WRITE, 0, 1);
		completes(end, IBV_WC_REM_ACCESS_ERR);
	} else {
		/* Soft-RoCE passes on the kernel's flag, which has another value. */
		if (strncmp(ibv_get_device_name(end->context->device), "rxe", 3))
			EXPECT_TRUE(wc.wc_flags & IBV_WC_WITH_INV);
		EXPECT_EQ(rkey, wc.invalidated_rkey);
	}
}

/* No key is checked, and the READ behind them shows that each took one PSN. */
WIRE_TEST(empty_messages)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	struct end *end = connect_ends(self, (struct config){});
	struct request request;

	if (!self->requester)
		fill(end->memory, SIZE);
	barrier(self);
	if (self->requester) {
		for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
			prepare(&request, end, opcodes[i], 0, 0);
			request.wr.wr.rdma.rkey = BAD_KEY;
			request.wr.wr.rdma.remote_addr = 0;
			submit(end, &request);
			succeeds(end);
		}
		post(end, IBV_WR_RDMA_READ, 0, SIZE);
		EXPECT_EQ(SIZE, succeeds(end).byte_len);
	}
	EXPECT_TRUE(holds_only(end, 0, SIZE));
}

/* The SEND meets no receive at first, and is repeated until there is one. */
WIRE_TEST(late_receive)
{
	struct end *end = connect_ends(self, (struct config){});

	if (self->requester) {
		fill(end->memory, SIZE);
		post(end, IBV_WR_SEND, 0, SIZE);
	}
	barrier(self);
	EXPECT_TRUE(is_empty(end->cq));
	barrier(self);
	if (!self->requester)
		post_receive(end, 0, SIZE);
	succeeds(end);
	EXPECT_TRUE(holds_only(end, 0, SIZE));
}
