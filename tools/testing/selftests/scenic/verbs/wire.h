/* SPDX-License-Identifier: MIT */
/*
 * The fixture of tests that need two hosts.
 *
 * Both hosts run the same program with the same arguments, in step. Each test
 * runs twice, so that either host is the requester once. A TCP connection
 * carries addresses and barriers, and since a host that fails closes it, the
 * report of one host speaks for both.
 *
 * The second host listens. The first finds it at $VERBS_PEER.
 */
#ifndef SCENIC_VERBS_WIRE_H
#define SCENIC_VERBS_WIRE_H

#include "kselftest_harness.h"
#include "lib.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <time.h>

#define CONTROL_PORT "18520"
#define WIRE_TIMEOUT_S 120
#define WIRE_TEST(name) TEST_F_TIMEOUT(wire, name, WIRE_TIMEOUT_S)

static int listener = -1;

FIXTURE(wire) {
	struct end end;
	bool requester;
	int control;
};

FIXTURE_VARIANT(wire) {
	bool first_host_requests;
};

FIXTURE_VARIANT_ADD(wire, outbound) { .first_host_requests = true };
FIXTURE_VARIANT_ADD(wire, inbound) { .first_host_requests = false };

static inline struct addrinfo *control_address(const char *host)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST }, *found;

	require(host && !getaddrinfo(host, CONTROL_PORT, &hints, &found));
	return found;
}

static inline void listen_for_peer(void)
{
	struct addrinfo *local = control_address(getenv("VERBS_ADDRESS"));

	require((listener = socket(local->ai_family, SOCK_STREAM, 0)) >= 0);
	require(!setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	require(!bind(listener, local->ai_addr, local->ai_addrlen));
	require(!listen(listener, 1));
	freeaddrinfo(local);
}

static inline int connect_to_peer(void)
{
	struct addrinfo *peer = control_address(getenv("VERBS_PEER"));
	time_t deadline = time(NULL) + PATIENCE_S;
	int fd;

	for (;;) {
		require((fd = socket(peer->ai_family, SOCK_STREAM, 0)) >= 0);
		if (!connect(fd, peer->ai_addr, peer->ai_addrlen))
			break;
		require(errno == ECONNREFUSED && time(NULL) < deadline);
		close(fd);
		usleep(20000);
	}
	freeaddrinfo(peer);
	return fd;
}

/* Replaces `data` with that of the other host. */
static inline void trade(FIXTURE_DATA(wire) *self, void *data, ssize_t size)
{
	if (send(self->control, data, size, MSG_NOSIGNAL) != size ||
	    recv(self->control, data, size, MSG_WAITALL) != size)
		give_up(__FILE__, __LINE__, "the other host has failed");
}

static inline void barrier(FIXTURE_DATA(wire) *self)
{
	trade(self, &(char){ 0 }, 1);
}

/* Returns this host's end once both are ready for traffic. */
static inline struct end *connect_ends(FIXTURE_DATA(wire) *self, struct config config)
{
	struct address address;

	end_open(&self->end, config);
	address = end_address(&self->end);
	trade(self, &address, sizeof(address));
	end_connect(&self->end, address);
	barrier(self);
	return &self->end;
}

FIXTURE_SETUP(wire)
{
	bool first_host = listener < 0;

	require(first_host || is_readable(listener, PATIENCE_S));
	require((self->control = first_host ? connect_to_peer() : accept(listener, NULL, NULL)) >= 0);
	require(!setsockopt(self->control, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	self->requester = first_host == variant->first_host_requests;
}

FIXTURE_TEARDOWN(wire)
{
	if (!__test_passed(_metadata))
		return;
	barrier(self);
	end_close(&self->end);
}

int main(int argc, char **argv)
{
	if (!getenv("VERBS_PEER"))
		listen_for_peer();
	return test_harness_run(argc, argv);
}

#endif
