// SPDX-License-Identifier: MIT
/*
 * Holds a context with posted receives while removal.sh takes the card away. It prints "ready",
 * waits for the device to fail, and exits with zero if everything then ends cleanly.
 */
#include <infiniband/verbs.h>
#include <sys/mman.h>

#include "check.h"

#define RECEIVES 8
#define PAGE 4096
#define MARK 0x5ce1

static char buffer[64];
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_cq *cq;
static struct ibv_qp *qp;

static void set_up(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp_init_attr shape = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 2 * RECEIVES, .max_recv_sge = 1 },
	};

	CHECK(devices && devices[0]);
	CHECK(context = ibv_open_device(devices[0]));
	CHECK(pd = ibv_alloc_pd(context));
	CHECK(mr = ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE));
	CHECK(cq = ibv_create_cq(context, 2 * RECEIVES, NULL, NULL, 0));
	shape.send_cq = shape.recv_cq = cq;
	CHECK(qp = ibv_create_qp(pd, &shape));
	CHECK(!ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					       IBV_QP_ACCESS_FLAGS));
}

/* Leaves a mark in an unused doorbell slot, which the model keeps as memory. */
static volatile uint32_t *mark_doorbell_page(void)
{
	uint8_t *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, context->cmd_fd, PAGE);
	volatile uint32_t *last_slot = (uint32_t *)(page + PAGE) - 1;

	CHECK(page != MAP_FAILED);
	*last_slot = MARK;
	return last_slot;
}

static void post_receives(void)
{
	struct ibv_sge sge = { (uintptr_t)buffer, sizeof(buffer), mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	for (wr.wr_id = 0; wr.wr_id < RECEIVES; wr.wr_id++)
		CHECK(!ibv_post_recv(qp, &wr, &bad));
}

static void wait_for_failure(void)
{
	struct ibv_async_event event;

	do {
		CHECK(!ibv_get_async_event(context, &event));
		ibv_ack_async_event(&event);
	} while (event.event_type != IBV_EVENT_DEVICE_FATAL);
}

static void expect_flushes(void)
{
	struct ibv_wc wc;

	for (uint64_t id = 0; id < RECEIVES; id++) {
		CHECK(ibv_poll_cq(cq, 1, &wc) == 1);
		CHECK(wc.status == IBV_WC_WR_FLUSH_ERR && wc.wr_id == id);
	}
	CHECK(ibv_poll_cq(cq, 1, &wc) == 0);
}

int main(void)
{
	volatile uint32_t *slot;

	/* Otherwise libibverbs reports EIO for what the kernel has already destroyed. */
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	set_up();
	post_receives();
	slot = mark_doorbell_page();
	CHECK(*slot == MARK);
	puts("ready");
	fflush(stdout);

	wait_for_failure();
	/* The test closes the pipe once the driver has finished with the device. */
	CHECK(getchar() == EOF);
	expect_flushes();
	/* The page has been revoked, and these ring the blank one that took its place. */
	CHECK(*slot == 0);
	post_receives();
	expect_flushes();

	CHECK(!ibv_create_cq(context, 1, NULL, NULL, 0) && errno == EIO);
	CHECK(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq) && !ibv_dereg_mr(mr));
	CHECK(!ibv_dealloc_pd(pd) && !ibv_close_device(context));
	return 0;
}
