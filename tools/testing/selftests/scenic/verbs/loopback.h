/* SPDX-License-Identifier: MIT */
/* The fixture of tests on one host: two ends, `a` and `b`, connected within one device. */
#ifndef SCENIC_VERBS_LOOPBACK_H
#define SCENIC_VERBS_LOOPBACK_H

#include "kselftest_harness.h"
#include "lib.h"

FIXTURE(loopback) {
	struct end a, b;
};

FIXTURE_SETUP(loopback)
{
}

FIXTURE_TEARDOWN(loopback)
{
	if (!__test_passed(_metadata))
		return;
	end_close(&self->a);
	end_close(&self->b);
}

/* Defines a test that is given both ends. Any further arguments set their `struct config`. */
#define LOOPBACK_TEST(name, ...)							\
	static void name(struct __test_metadata *, struct end *, struct end *);		\
	TEST_F_TIMEOUT(loopback, name, 240)						\
	{										\
		loopback_open(&self->a, &self->b, (struct config){ __VA_ARGS__ });	\
		name(_metadata, &self->a, &self->b);					\
	}										\
	static void name(struct __test_metadata *_metadata, struct end *a, struct end *b)

/* Checks that a verb which returns an object returns none, and sets `errno` to `error`. */
#define EXPECT_REFUSED(error, call) EXPECT_EQ(error, (errno = 0, (call) ? 0 : errno))

static inline struct ibv_device_attr device_of(const struct end *end)
{
	struct ibv_device_attr device;

	require(!ibv_query_device(end->context, &device));
	return device;
}

/* Moves a fresh pattern from `a` to `b` by SEND, and leaves both completions unpolled. */
static inline void start_send(struct end *a, struct end *b, size_t offset, uint32_t length)
{
	fill(a->memory + offset, length);
	post_receive(b, offset, length);
	post(a, IBV_WR_SEND, offset, length);
}

/* Checks that the connection works and that no stale completion is in the way. */
static inline void send_and_check(struct end *a, struct end *b, size_t offset, uint32_t length)
{
	start_send(a, b, offset, length);
	require(succeeds(a).wr_id == offset);
	require(succeeds(b).wr_id == offset);
	require(is_filled(b->memory + offset, length));
}

TEST_HARNESS_MAIN

#endif
