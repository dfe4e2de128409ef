// SPDX-License-Identifier: MIT
/* Usage: register BYTES. Prints the median time of ibv_reg_mr, in microseconds for each page. */
#include <err.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define PAGE 4096
#define ROUNDS 5

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int ascending(const void *left, const void *right)
{
	double difference = *(const double *)left - *(const double *)right;

	return (difference > 0) - (difference < 0);
}

/* Small pages that are already present: the most work for the driver, and no page faults. */
static void *allocate(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	if (madvise(memory, size, MADV_POPULATE_WRITE))
		err(1, "madvise");
	return memory;
}

int main(int count, char **arguments)
{
	size_t size = count == 2 ? strtoul(arguments[1], NULL, 0) : 0;
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	double times[ROUNDS];
	void *memory;

	if (!size)
		errx(2, "usage: register BYTES");
	if (!pd)
		errx(1, "there is no RDMA device to use");
	memory = allocate(size);
	for (int i = 0; i < ROUNDS; i++) {
		double start = now_us();
		struct ibv_mr *mr = ibv_reg_mr(pd, memory, size, IBV_ACCESS_LOCAL_WRITE);

		times[i] = now_us() - start;
		if (!mr || ibv_dereg_mr(mr))
			err(1, "registration");
	}
	qsort(times, ROUNDS, sizeof(*times), ascending);
	printf("%.3f\n", times[ROUNDS / 2] * PAGE / size);
	return 0;
}
