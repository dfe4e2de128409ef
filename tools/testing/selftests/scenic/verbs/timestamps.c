// SPDX-License-Identifier: MIT
/* Completions bear the time of the interface's PTP clock. */
#include "loopback.h"

#include <fcntl.h>
#include <glob.h>
#include <time.h>

#define COUNT 5

/* Reads the PTP clock of the end's card. */
static uint64_t clock_ns(const struct end *end)
{
	char pattern[2 * IBV_SYSFS_PATH_MAX], path[IBV_SYSFS_PATH_MAX];
	struct timespec now;
	glob_t found;
	int fd;

	snprintf(pattern, sizeof(pattern), "%s/device/ptp/ptp*", end->context->device->ibdev_path);
	require(!glob(pattern, 0, NULL, &found));
	snprintf(path, sizeof(path), "/dev%s", strrchr(found.gl_pathv[0], '/'));
	globfree(&found);
	fd = open(path, O_RDONLY);
	/* This is the id of a descriptor's clock, as clock_gettime(2) has it. */
	require(!clock_gettime((~(unsigned int)fd << 3) | 3, &now));
	close(fd);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Gives `b` a CQ with time stamps, and both ends new queue pairs. */
static struct ibv_cq_ex *use_timestamps(struct end *a, struct end *b)
{
	struct ibv_cq_ex *cq = ibv_create_cq_ex(b->context, &(struct ibv_cq_init_attr_ex){
		.cqe = 2 * COUNT,
		.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
			    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
	});
	struct ibv_cq *classic = b->cq;

	require(cq);
	b->cq = ibv_cq_ex_to_cq(cq);
	loopback_renew(a, b);
	b->cq = classic;
	return cq;
}

/* Has `b` receive COUNT messages. Message i arrives between times[i] and times[i + 1]. */
static void receive_all(struct end *a, struct end *b, uint64_t times[COUNT + 1])
{
	times[0] = clock_ns(b);
	for (int i = 0; i < COUNT; i++) {
		post_receive(b, i, 0);
		post(a, IBV_WR_SEND, 0, 0);
		succeeds(a);
		times[i + 1] = clock_ns(b);
	}
}

static void check_all(struct ibv_cq_ex *cq, const uint64_t times[COUNT + 1])
{
	require(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
	for (uint64_t i = 0; i < COUNT; i++) {
		uint64_t stamp = ibv_wc_read_completion_ts(cq);

		require(cq->wr_id == i && times[i] < stamp && stamp < times[i + 1]);
		require(ibv_wc_read_completion_wallclock_ns(cq) == stamp);
		require(ibv_next_poll(cq) == (i + 1 < COUNT ? 0 : ENOENT));
	}
	ibv_end_poll(cq);
}

LOOPBACK_TEST(the_device_describes_its_clock)
{
	struct ibv_device_attr_ex device;

	ASSERT_EQ(0, ibv_query_device_ex(a->context, NULL, &device));
	EXPECT_EQ(1000000, device.hca_core_clock);
	EXPECT_EQ(UINT64_MAX, device.completion_timestamp_mask);
}

LOOPBACK_TEST(a_stamp_lies_between_two_readings_of_the_clock)
{
	struct ibv_cq_ex *cq = use_timestamps(a, b);
	uint64_t times[COUNT + 1];

	receive_all(a, b, times);
	check_all(cq, times);
}

LOOPBACK_TEST(stamps_outlast_another_qp_and_a_resize)
{
	struct ibv_cq_ex *cq = use_timestamps(a, b);
	struct ibv_qp_init_attr_ex other = qp_attributes(b);
	uint64_t times[COUNT + 1];

	other.send_cq = other.recv_cq = ibv_cq_ex_to_cq(cq);
	for (int resize = 0; resize < 2; resize++) {
		receive_all(a, b, times);
		if (resize)
			ASSERT_EQ(0, ibv_resize_cq(ibv_cq_ex_to_cq(cq), 1000));
		ASSERT_EQ(0, ibv_destroy_qp(ibv_create_qp_ex(b->context, &other)));
		check_all(cq, times);
	}
}
