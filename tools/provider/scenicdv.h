/* SPDX-License-Identifier: MIT */
/*
 * What the scenic provider offers beyond the verbs. See scenicdv(7), and link with
 * -lscenic -libverbs.
 *
 * A function that returns an int gives 0 or an errno value, as the verbs do. For an object of
 * another provider, or a card without the feature, that is EOPNOTSUPP.
 */
#ifndef SCENICDV_H
#define SCENICDV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Whether this provider serves the device. */
bool scenicdv_is_supported(struct ibv_device *device);

/* How an RC QP uses the fabric's paths. */
enum scenicdv_multipath {
	/* One path, and a standard wire. */
	SCENICDV_MULTIPATH_OFF = 0,
	/* Each packet has another UDP source port. */
	SCENICDV_MULTIPATH_SPRAY = 1,
	/* The port changes when the path is congested or dead. */
	SCENICDV_MULTIPATH_ADAPTIVE = 2,
};

/*
 * Sets the mode of an RC QP, in any state. It lasts until the QP is destroyed, and overrides
 * SCENIC_MULTIPATH in the environment. The peer's QP needs a mode other than OFF too, or it answers
 * each packet that comes early with a NAK.
 */
int scenicdv_set_multipath(struct ibv_qp *qp, enum scenicdv_multipath mode);

/* Stream compute units: see scenicdv_claim_scu(3). */

enum scenicdv_holder {
	SCENICDV_HOLDER_NOBODY = 0,
	SCENICDV_HOLDER_CALLER = 1,
	SCENICDV_HOLDER_OTHER = 2,
};

struct scenicdv_scu {
	char operator_name[32];
	/* Of its image; 0 for the one that the card starts with. */
	uint32_t version;
	/* An enum scenicdv_holder. */
	uint32_t holder;
	uint32_t qps;
	/* The free bytes of its buffer. */
	uint32_t send_credits;
	uint32_t receive_credits;
	uint32_t reserved;
	/* Since it was last released or loaded. */
	uint64_t sent_bytes;
	uint64_t received_bytes;
	uint64_t refusals;
};

unsigned int scenicdv_scu_count(struct ibv_context *context);
int scenicdv_query_scu(struct ibv_context *context, unsigned int scu, struct scenicdv_scu *out);
int scenicdv_claim_scu(struct ibv_context *context, unsigned int scu);
int scenicdv_release_scu(struct ibv_context *context, unsigned int scu);
int scenicdv_read_scu(struct ibv_context *context, unsigned int scu, unsigned int reg,
		      uint64_t *value);
int scenicdv_write_scu(struct ibv_context *context, unsigned int scu, unsigned int reg,
		       uint64_t value);
/* `scus` has a bit for each SCU. Among several, a hash of the QP's flow chooses. */
int scenicdv_attach_scus(struct ibv_qp *qp, uint32_t scus);
/* The same for SCUs that nobody has claimed. Each WRITE's tag then says what they do. */
int scenicdv_share_scus(struct ibv_qp *qp, uint32_t scus);

enum scenicdv_operation {
	SCENICDV_SUM,
	SCENICDV_MIN,
	SCENICDV_MAX,
	SCENICDV_PRODUCT,
	SCENICDV_AND,
	SCENICDV_OR,
	SCENICDV_XOR,
	SCENICDV_REPLACE,
};

enum scenicdv_element {
	SCENICDV_I32,
	SCENICDV_F32,
	SCENICDV_BF16,
	SCENICDV_F16,
	SCENICDV_F64,
	SCENICDV_I64,
	SCENICDV_U32,
	SCENICDV_U64,
	/* float in memory, and bfloat16 on the wire. */
	SCENICDV_COMPRESSED_F32,
};

/* Added to the remote address of a WRITE to a QP that shares an SCU. */
#define SCENICDV_TAG(operation, element) ((uint64_t)(0x80 | (operation) << 4 | (element)) << 56)

/* Completion counters: see scenicdv_set_counters(3). */

struct scenicdv_counters {
	uint64_t local_read;
	uint64_t local_write;
	uint64_t remote_read;
	uint64_t remote_write;
};

/* The opcode in the work completion of a wait. */
#define SCENICDV_WC_WAIT 17

int scenicdv_set_counters(struct ibv_qp *qp, const struct ibv_mr *mr,
			  struct scenicdv_counters *counters);
int scenicdv_post_wait(struct ibv_qp *qp, uint64_t wr_id, unsigned int send_flags,
		       const struct ibv_sge *word, uint64_t count);

/* Queues that the caller drives: see scenicdv_query_qp(3). All fields are little-endian. */

struct scenicdv_memory {
	/* Page-aligned, and writable by this process. */
	void *address;
	size_t length;
	/* The dma-buf that is mapped there and the offset in it, or -1 and 0. */
	int dmabuf;
	uint64_t offset;
};

struct scenicdv_ring {
	/* Index i is at byte (i % depth) * stride. */
	void *entries;
	volatile uint32_t *doorbell;
	uint32_t depth;
	uint32_t stride;
	/* The index of the next entry to write or read. It wraps. */
	uint32_t next;
};

struct scenicdv_qp {
	struct scenicdv_ring send;
	/* All zero with an SRQ. */
	struct scenicdv_ring receive;
	/* Its 64 bytes of the push window, or NULL. */
	volatile void *push;
};

enum scenicdv_opcode {
	SCENICDV_OP_SEND = 1,
	SCENICDV_OP_SEND_WITH_IMM = 2,
	SCENICDV_OP_WRITE = 4,
	SCENICDV_OP_WRITE_WITH_IMM = 5,
	SCENICDV_OP_READ = 6,
	SCENICDV_OP_COMPARE_SWAP = 8,
	SCENICDV_OP_FETCH_ADD = 9,
	SCENICDV_OP_WAIT = 16,
};

/* A WQE of a connected QP. Each segment follows as a struct ibv_sge, or else the inline data. */
struct scenicdv_send_wqe {
	uint8_t opcode;
	/* IBV_SEND_FENCE, IBV_SEND_SIGNALED, IBV_SEND_SOLICITED and IBV_SEND_INLINE. */
	uint8_t flags;
	uint16_t segments;
	/* The sum of their lengths. */
	uint32_t length;
	__be32 imm_data;
	/* Zero in the ring. In the push window, SCENICDV_STAMP of its index. */
	uint32_t stamp;
	uint64_t remote_addr;
	uint32_t rkey;
	uint32_t reserved;
	/* What is swapped in, added or waited for. */
	uint64_t operand;
	uint64_t compare;
};

/* Each segment follows as a struct ibv_sge. */
struct scenicdv_receive_wqe {
	uint32_t segments;
	uint32_t reserved[3];
};

struct scenicdv_cqe {
	uint32_t qp_num;
	/* Of the request in its ring. */
	uint32_t index;
	uint32_t byte_len;
	__be32 imm_data;
	uint32_t src_qp;
	uint32_t reserved;
	/* Bit 0: there is immediate data. */
	uint16_t flags;
	/* An enum ibv_wc_opcode and an enum ibv_wc_status. */
	uint8_t opcode;
	uint8_t status;
	/* SCENICDV_STAMP of its own index, once the rest is valid. */
	uint32_t stamp;
};

#define SCENICDV_STAMP(index) ((uint32_t)(index) | 0x80000000u)

struct ibv_cq_ex *scenicdv_create_cq(struct ibv_context *context,
				     struct ibv_cq_init_attr_ex *attr,
				     const struct scenicdv_memory *memory);
struct ibv_qp *scenicdv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  const struct scenicdv_memory *memory);
int scenicdv_query_cq(struct ibv_cq *cq, struct scenicdv_ring *out);
int scenicdv_query_qp(struct ibv_qp *qp, struct scenicdv_qp *out);

#ifdef __cplusplus
}
#endif

#endif
