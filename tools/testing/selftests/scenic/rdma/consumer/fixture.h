/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FIXTURE_H
#define FIXTURE_H

#include <rdma/ib_verbs.h>

#define DEPTH 8
#define SGES 4
#define INLINE_BYTES 64
#define QKEY 0x1234
#define MEMORY_SIZE (4 * PAGE_SIZE)
#define PATIENCE (20 * HZ)

/* Offsets in the fixture's memory. */
#define SOURCE 0
#define SINK PAGE_SIZE

/* Fails the function, and says where, unless the condition holds. */
#define CHECK(condition)                                                         \
	do {                                                                     \
		if (!(condition)) {                                              \
			pr_notice("consumer: %s:%d: %s\n", __func__, __LINE__,   \
				  #condition);                                   \
			return -EBADE;                                           \
		}                                                                \
	} while (0)

struct end {
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct completion notified;
};

/* Two QPs of one device that are ready to send to each other. */
struct fixture {
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_mr *mr;
	/* The responder's, if the case asks for one. */
	struct ib_srq *srq;
	struct ib_ah *ah;
	struct end requester, responder;
	struct completion limit_reached, last_wqe_reached;
	bool last_wqe_could_sleep;
	struct rdma_ah_attr path;
	u8 *memory;
	dma_addr_t dma;
};

struct test_case {
	const char *name;
	int (*run)(struct fixture *f);
	enum ib_qp_type type;
	bool uses_srq;
};

/* Each ends with an entry that has no name. */
extern const struct test_case verbs_cases[], fault_cases[], scale_cases[];

int move_to(struct end *end, enum ib_qp_state state);
int connect_end(struct fixture *f, struct ib_qp *qp, struct ib_qp *peer);
int connect_ends(struct fixture *f);
int renew_qps(struct fixture *f);
struct ib_qp *create_qp(struct fixture *f, struct ib_cq *cq, enum ib_qp_type type, struct ib_srq *srq);
struct ib_sge piece(struct fixture *f, size_t offset, u32 length);
int post_receive(struct fixture *f, u64 id, size_t offset, u32 length);
int expect(struct end *end, u64 id, enum ib_wc_status status, struct ib_wc *wc);
bool is_quiet(struct end *end);
int post(struct fixture *f, struct ib_send_wr *wr);
int post_empty_send(struct fixture *f, u64 id);
int perform(struct fixture *f, struct ib_send_wr *wr, enum ib_wc_status status,
	    enum ib_wc_opcode opcode);
int expect_flush_event(struct end *end, u64 id);
int remote_access(struct fixture *f);

#endif
