// SPDX-License-Identifier: MIT
/*
 * Usage: churn server|client ADDRESS PORT CONNECTIONS
 *
 * Opens and closes rdma_cm connections one after another, in one process. The client sends each
 * connection's number over it, and the server checks it.
 */
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <string.h>

#include "check.h"

static struct ibv_qp_init_attr shape(void)
{
	return (struct ibv_qp_init_attr){
		.cap = { 1, 1, 1, 1, sizeof(int) },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};
}

static void serve(struct rdma_addrinfo *address, int connections)
{
	struct ibv_qp_init_attr attributes = shape();
	struct rdma_cm_id *listener, *id;
	struct ibv_mr *mr;
	struct ibv_wc wc;
	int received;

	CHECK(!rdma_create_ep(&listener, address, NULL, &attributes));
	CHECK(!rdma_listen(listener, 1));
	for (int number = 1; number <= connections; number++) {
		CHECK(!rdma_get_request(listener, &id));
		CHECK(mr = rdma_reg_msgs(id, &received, sizeof(received)));
		CHECK(!rdma_post_recv(id, NULL, &received, sizeof(received), mr));
		CHECK(!rdma_accept(id, NULL));
		CHECK(rdma_get_recv_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
		CHECK(received == number);
		CHECK(!rdma_disconnect(id) && !rdma_dereg_mr(mr));
		rdma_destroy_ep(id);
	}
	rdma_destroy_ep(listener);
}

static void connect_once(struct rdma_addrinfo *address, int number)
{
	struct ibv_qp_init_attr attributes = shape();
	struct rdma_cm_id *id;
	struct ibv_wc wc;

	CHECK(!rdma_create_ep(&id, address, NULL, &attributes));
	CHECK(!rdma_connect(id, NULL));
	CHECK(!rdma_post_send(id, NULL, &number, sizeof(number), NULL, IBV_SEND_INLINE));
	CHECK(rdma_get_send_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	CHECK(!rdma_disconnect(id));
	rdma_destroy_ep(id);
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	int connections;
	bool is_server;

	CHECK(argc == 5 && (connections = atoi(argv[4])) > 0);
	is_server = !strcmp(argv[1], "server");
	hints.ai_flags = is_server ? RAI_PASSIVE : 0;
	CHECK(!rdma_getaddrinfo(argv[2], argv[3], &hints, &address));
	if (is_server)
		serve(address, connections);
	for (int number = 1; !is_server && number <= connections; number++)
		connect_once(address, number);
	return 0;
}
