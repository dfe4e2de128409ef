// SPDX-License-Identifier: MIT
/* A verb that fails leaves its error in `errno` too, whether the kernel or the provider refused. */
#include "loopback.h"

/* No verb fails with this. */
#define STALE ENOTTY

#define EXPECT_FAILURE(error, call)			\
	do {						\
		int returned = (errno = STALE, (call));	\
		int left = errno;			\
							\
		EXPECT_EQ(error, returned);		\
		EXPECT_EQ(error, left);			\
	} while (0)

LOOPBACK_TEST(objects_in_use, .with_srq = true)
{
	struct ibv_pd *pd = ibv_alloc_pd(a->context);
	struct ibv_parent_domain_init_attr parent = { .pd = pd };

	EXPECT_FAILURE(EBUSY, ibv_dealloc_pd(a->pd));
	EXPECT_FAILURE(EBUSY, ibv_destroy_cq(a->cq));
	EXPECT_FAILURE(EBUSY, ibv_destroy_srq(a->srq));
	bind_window(a, 0, KIB, IBV_ACCESS_REMOTE_READ);
	EXPECT_FAILURE(EBUSY, ibv_dereg_mr(a->mr));
	ASSERT_NE(NULL, ibv_alloc_parent_domain(a->context, &parent));
	EXPECT_FAILURE(EBUSY, ibv_dealloc_pd(pd));
}

LOOPBACK_TEST(changes)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	struct ibv_qp_rate_limit_attr burst = { .rate_limit = 1, .max_burst_sz = 1 };
	struct ibv_modify_cq_attr unknown = { .attr_mask = IBV_CQ_ATTR_RESERVED };

	EXPECT_FAILURE(EINVAL, ibv_modify_qp(a->qp, &attr, IBV_QP_STATE));
	EXPECT_FAILURE(EOPNOTSUPP, ibv_modify_qp(a->qp, &attr, 1 << 30));
	EXPECT_FAILURE(EOPNOTSUPP, ibv_query_qp(a->qp, &attr, 1 << 30, &(struct ibv_qp_init_attr){}));
	EXPECT_FAILURE(EOPNOTSUPP, ibv_modify_qp_rate_limit(a->qp, &burst));
	EXPECT_FAILURE(EINVAL, ibv_modify_cq(a->cq, &unknown));
	EXPECT_FAILURE(EINVAL, ibv_resize_cq(a->cq, -1));
	EXPECT_FAILURE(EINVAL, ibv_attach_mcast(a->qp, &a->gid.gid, 0));
}

LOOPBACK_TEST(posting, .with_srq = true)
{
	struct ibv_recv_wr receive = { .num_sge = -1 }, *refused_receive;
	struct ibv_mw *window = ibv_alloc_mw(a->pd, IBV_MW_TYPE_1);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);
	struct ibv_send_wr *refused;
	struct request request;

	EXPECT_FAILURE(EINVAL, ibv_post_recv(a->qp, &receive, &refused_receive));
	EXPECT_FAILURE(EINVAL, ibv_post_srq_recv(a->srq, &receive, &refused_receive));
	prepare(&request, a, IBV_WR_TSO, 0, 1);
	EXPECT_FAILURE(EINVAL, ibv_post_send(a->qp, &request.wr, &refused));

	qp_move(a->qp, IBV_QPS_RESET);
	prepare(&request, a, IBV_WR_SEND, 0, 1);
	EXPECT_FAILURE(EINVAL, ibv_post_send(a->qp, &request.wr, &refused));
	ASSERT_NE(NULL, window);
	EXPECT_FAILURE(EINVAL, ibv_bind_mw(a->qp, window, &(struct ibv_mw_bind){}));
	ibv_wr_start(qp);
	ibv_wr_send(qp);
	EXPECT_FAILURE(EINVAL, ibv_wr_complete(qp));
}

LOOPBACK_TEST(an_empty_queue_is_no_failure)
{
	struct ibv_cq_ex *cq = ibv_create_cq_ex(a->context, &(struct ibv_cq_init_attr_ex){ .cqe = 1 });

	ASSERT_NE(NULL, cq);
	errno = STALE;
	require(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}) == ENOENT && errno == STALE);
	EXPECT_FAILURE(EINVAL, ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ .comp_mask = 1 }));
}
