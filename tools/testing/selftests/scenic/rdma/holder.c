// SPDX-License-Identifier: MIT
/*
 * Usage: holder removal|reset
 *
 * Holds a context with posted receives while a test unbinds or resets the card. It prints "ready",
 * waits for the device to fail, and exits with zero if everything then ends cleanly.
 */
#include <infiniband/verbs.h>
#include <string.h>
#include <sys/mman.h>

#include "../verbs/direct.h"
#include "check.h"

#define RECEIVES 8
#define PAGE 4096
#define MARK 0x5ce1

static char buffer[64];
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_comp_channel *channel;
static struct ibv_cq *cq;
static struct ibv_qp *qp;

static struct ibv_qp *create_qp(void)
{
	struct ibv_qp_init_attr shape = {
		.send_cq = cq,
		.recv_cq = cq,
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 2 * RECEIVES, .max_recv_sge = 1 },
	};

	return ibv_create_qp(pd, &shape);
}

static int move_qp(enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state, .port_num = 1 };
	int for_init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;

	return ibv_modify_qp(qp, &attr, IBV_QP_STATE | (state == IBV_QPS_INIT ? for_init : 0));
}

static void create_objects(void)
{
	CHECK(mr = ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE));
	CHECK(cq = ibv_create_cq(context, 2 * RECEIVES, NULL, channel, 0));
	CHECK(qp = create_qp());
	CHECK(!move_qp(IBV_QPS_INIT) && !ibv_req_notify_cq(cq, 0));
}

static void destroy_objects(void)
{
	CHECK(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq) && !ibv_dereg_mr(mr));
}

static struct ibv_context *open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	CHECK(devices && devices[0]);
	return ibv_open_device(devices[0]);
}

/* RAM that is mapped as I/O reads as ciphertext under AMD's memory encryption. */
static void expect_status_page_as_memory(void)
{
	FILE *maps = fopen("/proc/self/smaps", "r");
	char line[256] = "";

	while (!strstr(line, " r--s ") || !strstr(line, "uverbs"))
		CHECK(fgets(line, sizeof(line), maps));
	while (!strstr(line, "VmFlags:"))
		CHECK(fgets(line, sizeof(line), maps));
	CHECK(!strstr(line, " io ") && !strstr(line, " pf "));
	fclose(maps);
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

static void expect_completion_event(void)
{
	struct ibv_cq *notified;
	void *cookie;

	CHECK(!ibv_get_cq_event(channel, &notified, &cookie) && notified == cq);
	ibv_ack_cq_events(cq, 1);
}

/* The context and its PD go on working. What was on the card stays lost. */
static void start_again(void)
{
	struct ibv_context *other = open_device();
	struct ibv_wc wc;

	expect_completion_event();
	CHECK(ibv_req_notify_cq(cq, 0) == EIO);
	CHECK(!create_qp() && errno == EIO);
	CHECK(!move_qp(IBV_QPS_RESET) && move_qp(IBV_QPS_INIT) == EIO);
	/* The unit's next holder must be safe from the last. */
	CHECK(!DIRECT(scenicdv_claim_scu)(other, 0));
	CHECK(DIRECT(scenicdv_write_scu)(context, 0, 0, 1) == EIO);
	CHECK(!DIRECT(scenicdv_release_scu)(context, 0));
	CHECK(DIRECT(scenicdv_claim_scu)(context, 0) == EBUSY);
	destroy_objects();

	create_objects();
	post_receives();
	CHECK(ibv_poll_cq(cq, 1, &wc) == 0);
	CHECK(!move_qp(IBV_QPS_ERR));
	expect_completion_event();
	expect_flushes();
}

int main(int argc, char **argv)
{
	volatile uint32_t *slot;
	bool is_removal;

	CHECK(argc == 2);
	is_removal = !strcmp(argv[1], "removal");
	/* Otherwise libibverbs reports EIO for what the kernel has already destroyed. */
	if (is_removal)
		setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	CHECK(context = open_device());
	CHECK((pd = ibv_alloc_pd(context)) && (channel = ibv_create_comp_channel(context)));
	CHECK(!DIRECT(scenicdv_claim_scu)(context, 0));
	expect_status_page_as_memory();
	create_objects();
	post_receives();
	slot = mark_doorbell_page();
	CHECK(*slot == MARK);
	puts("ready");
	fflush(stdout);

	wait_for_failure();
	/* The test closes the pipe once the driver has finished with the device. */
	CHECK(getchar() == EOF);
	expect_flushes();
	/* The page has been revoked, and the next requests ring the blank one that took its place. */
	CHECK(!is_removal || *slot == 0);
	post_receives();
	expect_flushes();

	if (is_removal)
		CHECK(!ibv_create_cq(context, 1, NULL, NULL, 0) && errno == EIO);
	else
		start_again();
	destroy_objects();
	CHECK(!ibv_dealloc_pd(pd) && !ibv_close_device(context));
	return 0;
}
