// SPDX-License-Identifier: MIT
/* A card of the core profile offers exactly what it has, and refuses the rest with EOPNOTSUPP. */
#include "direct.h"
#include "loopback.h"

#include <sys/mman.h>

#define PAGE (4 * KIB)
/* Two thirds of what Ethernet leaves of 2^18. */
#define PAGES_OF_PROCESSES 152918

LOOPBACK_TEST(attributes)
{
	struct ibv_device_attr_ex extended;
	struct ibv_device_attr *device = &extended.orig_attr;
	struct ibv_port_attr port;

	ASSERT_EQ(0, ibv_query_device_ex(a->context, NULL, &extended));
	EXPECT_EQ(IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
		  IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_MEM_MGT_EXTENSIONS,
		  extended.device_cap_flags_ex);
	EXPECT_EQ(IBV_ATOMIC_NONE, device->atomic_cap);
	EXPECT_EQ(0, device->max_mw);
	EXPECT_EQ(0, extended.completion_timestamp_mask | extended.hca_core_clock);
	EXPECT_EQ(0, device->max_srq | device->max_srq_wr | device->max_srq_sge);
	EXPECT_EQ(0, device->max_mcast_grp | device->max_mcast_qp_attach);
	EXPECT_EQ(0, extended.packet_pacing_caps.supported_qpts);
	EXPECT_EQ(0, DIRECT(scenicdv_scu_count)(a->context));
	EXPECT_EQ(684, device->max_qp);
	EXPECT_EQ(4096, device->max_qp_wr);
	EXPECT_EQ(65536, device->max_cqe);
	EXPECT_EQ(16, device->max_qp_rd_atom);
	ASSERT_EQ(0, ibv_query_port(a->context, PORT, &port));
	EXPECT_EQ(16, port.gid_tbl_len);
}

LOOPBACK_TEST(objects_that_it_lacks)
{
	struct ibv_qp_init_attr_ex uc = qp_attributes(a);
	struct ibv_srq_init_attr srq = { .attr = { 1, 1 } };
	struct ibv_cq_init_attr_ex cq = {
		.cqe = 1,
		.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
	};

	uc.qp_type = IBV_QPT_UC;
	uc.send_ops_flags = IBV_QP_EX_WITH_SEND;
	EXPECT_REFUSED(EOPNOTSUPP, ibv_create_qp_ex(a->context, &uc));
	EXPECT_REFUSED(EOPNOTSUPP, ibv_create_cq_ex(a->context, &cq));
	EXPECT_REFUSED(EOPNOTSUPP, ibv_create_srq(a->pd, &srq));
	EXPECT_REFUSED(EOPNOTSUPP, ibv_alloc_mw(a->pd, IBV_MW_TYPE_1));
	EXPECT_REFUSED(EOPNOTSUPP, ibv_alloc_mw(a->pd, IBV_MW_TYPE_2));
	EXPECT_REFUSED(EOPNOTSUPP, ibv_reg_mr(a->pd, a->memory, KIB, FULL_ACCESS));
}

LOOPBACK_TEST(changes_that_it_lacks)
{
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD };
	struct ibv_qp_rate_limit_attr limit = { .rate_limit = 1000 };
	struct ibv_sge part = span(a, 0, KIB);

	EXPECT_EQ(EOPNOTSUPP, ibv_modify_qp(a->qp, &drain, IBV_QP_STATE));
	EXPECT_EQ(EOPNOTSUPP, ibv_modify_qp_rate_limit(a->qp, &limit));
	EXPECT_EQ(EOPNOTSUPP, ibv_resize_cq(a->cq, 1000));
	EXPECT_EQ(EOPNOTSUPP, ibv_advise_mr(a->pd, IBV_ADVISE_MR_ADVICE_PREFETCH,
					    IBV_ADVISE_MR_FLAG_FLUSH, &part, 1));
	EXPECT_NE(0, ibv_rereg_mr(a->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0));
	EXPECT_EQ(EOPNOTSUPP, errno);
	send_and_check(a, b, 0, KIB);
	send_and_check(b, a, KIB, KIB);
}

LOOPBACK_TEST(multicast, .type = IBV_QPT_UD)
{
	union ibv_gid group = aim_at_group(a);

	EXPECT_EQ(EOPNOTSUPP, ibv_attach_mcast(b->qp, &group, 0));
}

LOOPBACK_TEST(requests_that_it_lacks)
{
	const uint64_t operations[] = {
		IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
		IBV_QP_EX_WITH_ATOMIC_WRITE, IBV_QP_EX_WITH_FLUSH, IBV_QP_EX_WITH_BIND_MW,
	};
	struct ibv_qp_init_attr_ex attributes = qp_attributes(a);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);
	struct ibv_send_wr *refused;
	struct request request;

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		attributes.send_ops_flags = operations[i];
		EXPECT_REFUSED(EOPNOTSUPP, ibv_create_qp_ex(a->context, &attributes));
	}
	prepare(&request, a, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);
	EXPECT_EQ(EOPNOTSUPP, ibv_post_send(a->qp, &request.wr, &refused));
	ibv_wr_start(qp);
	ibv_wr_atomic_write(qp, a->remote.rkey, a->remote.memory, a->memory);
	EXPECT_EQ(EOPNOTSUPP, ibv_wr_complete(qp));
	send_and_check(a, b, 0, KIB);
}

/* Many programs ask for these rights whether or not they use them. */
LOOPBACK_TEST(rights_that_it_ignores)
{
	b->mr = ibv_reg_mr(b->pd, b->memory, KIB,
			   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND);
	ASSERT_NE(NULL, b->mr);
	send_and_check(a, b, 0, KIB);
}

LOOPBACK_TEST(zero_based_region_starts_at_a_page)
{
	unsigned int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED;
	struct ibv_mr *region = ibv_reg_mr(b->pd, b->memory + PAGE, 2 * PAGE, access);

	EXPECT_REFUSED(EOPNOTSUPP, ibv_reg_mr(b->pd, b->memory + 8, PAGE, access));
	ASSERT_NE(NULL, region);
	a->remote.memory = 0;
	a->remote.rkey = region->rkey;
	fill(a->memory, 2 * PAGE);
	post(a, IBV_WR_RDMA_WRITE, 0, 2 * PAGE);
	succeeds(a);
	EXPECT_TRUE(holds_only(b, PAGE, 2 * PAGE));
}

/* This IOVA rules out huge pages, so the region takes an entry for each page. */
static struct ibv_mr *register_pages(struct end *end, void *memory, size_t pages)
{
	return ibv_reg_mr_iova(end->pd, memory, pages * PAGE, (uintptr_t)memory + PAGE, 0);
}

LOOPBACK_TEST(gaps_in_the_translation_table_are_used_again)
{
	enum { PAGES = 1024, MOST = PAGES_OF_PROCESSES / PAGES };
	void *memory = mmap(NULL, 2 * PAGES * PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *regions[MOST];

	ASSERT_NE(MAP_FAILED, memory);
	for (int i = 0; i < MOST; i++)
		ASSERT_NE(NULL, regions[i] = register_pages(a, memory, PAGES));
	EXPECT_REFUSED(ENOMEM, register_pages(a, memory, PAGES));

	ASSERT_EQ(0, ibv_dereg_mr(regions[1]) || ibv_dereg_mr(regions[3]));
	EXPECT_REFUSED(ENOMEM, register_pages(a, memory, 2 * PAGES));
	ASSERT_EQ(0, ibv_dereg_mr(regions[2]));
	EXPECT_NE(NULL, register_pages(a, memory, 2 * PAGES));
	EXPECT_NE(NULL, register_pages(a, memory, PAGES));
	EXPECT_REFUSED(ENOMEM, register_pages(a, memory, PAGES));
	send_and_check(a, b, 0, KIB);
}
