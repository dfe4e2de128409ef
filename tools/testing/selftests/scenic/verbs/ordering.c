// SPDX-License-Identifier: MIT
/*
 * What a completion or a FLUSH promises of the payload. The model holds writes to chosen pages back
 * until the card reads from them, as a peer device may. It knows them by their DMA addresses, so
 * this needs a guest without an IOMMU.
 */
#include "dmabuf.h"
#include "loopback.h"

#define PAGES		3
#define SIZE		(PAGES * PAGE)
#define FRAME_MASK	((1ULL << 55) - 1)

/* Bits of `device_cap_flags_ex` that verbs.h does not name. */
#define DEVICE_FLUSH_GLOBAL	(1ULL << 38)
#define DEVICE_FLUSH_PERSISTENT	(1ULL << 39)

/* Makes the pinned pages at `memory` a slow device, and blanks them. */
static void slow_down(uint8_t *memory)
{
	char order[200] = "model-control slow-device";
	int map = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entries[PAGES];

	blank(memory, SIZE);
	require(pread(map, entries, sizeof(entries), (uintptr_t)memory / PAGE * sizeof(*entries)) ==
		sizeof(entries));
	close(map);
	for (int i = 0; i < PAGES; i++)
		sprintf(order + strlen(order), " %llu", (entries[i] & FRAME_MASK) * PAGE);
	require(!system(order));
}

/* Ends the fault, which must have delayed writes, and tells how many it still held. */
static long speed_up(void)
{
	FILE *reply = popen("model-control slow-device && model-control slow-device off", "r");
	long held, delayed;

	require(reply && fscanf(reply, "held=%ld delayed=%ld", &held, &delayed) == 2);
	require(!pclose(reply) && delayed);
	return held;
}

static struct scenicdv_memory new_slow_dmabuf(void)
{
	int file = new_memory_file(SIZE);
	void *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	struct scenicdv_memory memory = into_dmabuf(file, SIZE);

	require(pages != MAP_FAILED);
	slow_down(pages);
	return memory;
}

LOOPBACK_TEST(host_memory_is_not_read_back)
{
	slow_down(b->memory);
	start_send(a, b, 0, SIZE);
	succeeds(b);
	EXPECT_TRUE(is_untouched(b));
	EXPECT_NE(0, speed_up());
}

LOOPBACK_TEST(payload_is_in_a_dmabuf_before_any_completion)
{
	struct scenicdv_memory memory = new_slow_dmabuf();
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(b->pd, 0, SIZE, 0, memory.dmabuf, DMABUF_ACCESS);
	struct request read;

	ASSERT_NE(NULL, mr);
	fill(a->memory, SIZE);
	post_receive_list(b, 0, &(struct ibv_sge){ 0, SIZE, mr->lkey }, 1);
	post(a, IBV_WR_SEND, 0, SIZE);
	succeeds(b);
	EXPECT_TRUE(is_filled(memory.address, SIZE));
	succeeds(a);

	blank(memory.address, SIZE);
	a->remote.memory = 0;
	a->remote.rkey = mr->rkey;
	post(a, IBV_WR_RDMA_WRITE, 0, SIZE);
	succeeds(a);
	EXPECT_TRUE(is_filled(memory.address, SIZE));

	blank(memory.address, SIZE);
	prepare(&read, b, IBV_WR_RDMA_READ, 0, SIZE);
	read.sge = (struct ibv_sge){ 0, SIZE, mr->lkey };
	submit(b, &read);
	succeeds(b);
	EXPECT_TRUE(is_filled(memory.address, SIZE));
	EXPECT_EQ(0, speed_up());
}

LOOPBACK_TEST(a_cqe_is_in_a_dmabuf_before_its_event)
{
	struct scenicdv_memory memory = new_slow_dmabuf();
	struct ibv_cq_init_attr_ex cq_attributes = { .cqe = 8, .channel = a->channel };
	struct ibv_cq *usual = a->cq, *own;

	require(own = ibv_cq_ex_to_cq(DIRECT(scenicdv_create_cq)(a->context, &cq_attributes, &memory)));
	a->cq = own;
	loopback_renew(a, b);
	a->cq = usual;
	ASSERT_EQ(0, ibv_req_notify_cq(own, 0));
	post(a, IBV_WR_RDMA_WRITE, 0, 1);
	EXPECT_TRUE(is_readable(a->channel->fd, PATIENCE_S));
	EXPECT_FALSE(is_empty(own));
	EXPECT_EQ(0, speed_up());
	loopback_renew(a, b);
	ASSERT_EQ(0, ibv_destroy_cq(own));
}

/* The card's own BARs stand in for those of another device below its root port. */
LOOPBACK_TEST(the_kernels_addresses_of_peers_are_told_from_host_memory)
{
	char check[400];

	snprintf(check, sizeof(check), "read bar rest <%s/device/resource && "
		 "[ $(model-control peer $((bar))) = on ] && [ $(model-control peer %u) = off ]",
		 a->context->device->ibdev_path, 16 * MIB);
	EXPECT_EQ(0, system(check));
}

static void flush(struct end *end, size_t length, uint8_t placement)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_flush(qp, end->remote.rkey, end->remote.memory, length, placement, IBV_FLUSH_RANGE);
	require(!ibv_wr_complete(qp));
}

LOOPBACK_TEST(persistence_is_neither_offered_nor_granted)
{
	const int access = FULL_ACCESS | IBV_ACCESS_FLUSH_PERSISTENT;
	struct ibv_mr *mr = ibv_reg_mr(b->pd, b->memory, PAGE, FULL_ACCESS);
	struct ibv_device_attr_ex device;

	ASSERT_EQ(0, ibv_query_device_ex(b->context, NULL, &device));
	EXPECT_EQ(DEVICE_FLUSH_GLOBAL,
		  device.device_cap_flags_ex & (DEVICE_FLUSH_GLOBAL | DEVICE_FLUSH_PERSISTENT));
	EXPECT_REFUSED(EOPNOTSUPP, ibv_reg_mr(b->pd, b->memory, PAGE, access));
	ASSERT_NE(NULL, mr);
	EXPECT_NE(0, ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, access));
}

LOOPBACK_TEST(a_persistent_flush_fails_also_if_the_qp_allows_it)
{
	/* As the connection manager sets them. */
	struct ibv_qp_attr rights = { .qp_access_flags = REMOTE_ACCESS | IBV_ACCESS_FLUSH_PERSISTENT };

	for (size_t length = 0; length <= PAGE; length += PAGE) {
		ASSERT_EQ(0, ibv_modify_qp(b->qp, &rights, IBV_QP_ACCESS_FLAGS));
		flush(a, length, IBV_FLUSH_GLOBAL);
		succeeds(a);
		flush(a, length, IBV_FLUSH_PERSISTENT);
		completes(a, IBV_WC_REM_ACCESS_ERR);
		loopback_renew(a, b);
	}
}
