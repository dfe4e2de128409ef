// SPDX-License-Identifier: MIT
/*
 * Takes all that processes can have of the card's tables, and checks that this is what the device
 * advertises. It then prints "full", and holds on until its input ends.
 */
#include <infiniband/verbs.h>
#include <sys/mman.h>

#include "check.h"

/* Enough to use up the doorbell pages of a small card. */
#define CONTEXTS 12
#define PAGE 4096
#define LARGE_BUFFER (4 << 20)

static struct owner {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
} owners[CONTEXTS];

static void *buffer;
static size_t region_size;

static void *new_qp(struct owner *owner)
{
	struct ibv_qp_init_attr shape = { .send_cq = owner->cq, .recv_cq = owner->cq, .qp_type = IBV_QPT_UD };

	return ibv_create_qp(owner->pd, &shape);
}

static void *new_srq(struct owner *owner)
{
	return ibv_create_srq(owner->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } });
}

static void *new_cq(struct owner *owner)
{
	return ibv_create_cq(owner->pd->context, 1, NULL, NULL, 0);
}

/* This IOVA rules out huge pages, so a region takes as many entries as it can. */
static void *new_region(struct owner *owner)
{
	return ibv_reg_mr_iova(owner->pd, buffer, region_size, (uintptr_t)buffer + PAGE, 0);
}

static void *new_window(struct owner *owner)
{
	return ibv_alloc_mw(owner->pd, IBV_MW_TYPE_1);
}

static void *new_pd(struct owner *owner)
{
	return ibv_alloc_pd(owner->pd->context);
}

static int take_for(struct owner *owner, void *(*create)(struct owner *))
{
	int count = 0;

	while (create(owner))
		count++;
	CHECK(errno == ENOMEM);
	return count;
}

static int take_all(void *(*create)(struct owner *))
{
	int count = 0;

	for (int i = 0; i < CONTEXTS; i++)
		count += take_for(&owners[i], create);
	return count;
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_device_attr limits;
	int keys = 0;

	CHECK(devices && devices[0]);
	for (int i = 0; i < CONTEXTS; i++) {
		struct ibv_context *context = ibv_open_device(devices[0]);

		CHECK(context && (owners[i].pd = ibv_alloc_pd(context)));
		CHECK((owners[i].cq = new_cq(&owners[i])) && !ibv_query_device(context, &limits));
	}
	buffer = mmap(NULL, LARGE_BUFFER, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(buffer != MAP_FAILED);

	CHECK(take_all(new_qp) == limits.max_qp);
	CHECK(take_all(new_srq) == limits.max_srq);
	/* One context runs out of doorbell pages while there are still some for the next. */
	CHECK(take_for(&owners[1], new_cq) > 0 && take_for(&owners[2], new_cq) > 0);
	take_all(new_cq);
	for (region_size = LARGE_BUFFER; region_size >= PAGE; region_size /= 2)
		keys += take_all(new_region);
	CHECK(keys + take_all(new_window) == limits.max_mr);
	CHECK(CONTEXTS + take_all(new_pd) == limits.max_pd);

	puts("full");
	fflush(stdout);
	CHECK(getchar() == EOF);
	return 0;
}
