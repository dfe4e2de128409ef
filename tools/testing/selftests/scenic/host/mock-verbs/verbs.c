// SPDX-License-Identifier: MIT
/*
 * Stands in for libscenic.so.1 and libibverbs, so that groups and the PyTorch backend can be tested
 * without a guest. It has the device "reducing", with one SCU, and the device "plain", with none.
 *
 * A QP is a datagram socket in $MOCK_VERBS_FOLDER, with a thread that does the responder's work.
 * Keys, bounds and the depths of queues are checked, and a violation aborts. No page is pinned.
 */
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <scenicdv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

#define PAYLOAD		32768
#define MAX_REGIONS	4096
#define MAX_RECEIVES	256
#define TAG_SHIFT	56

struct cq {
	struct ibv_cq verbs;
	/* A completion of a send frees its room, and that of the unsignalled ones before it. */
	struct { struct ibv_wc wc; int *room, requests; } *entries;
	unsigned int head, tail;
	bool is_armed;
};

struct qp {
	struct ibv_qp verbs;
	int socket, room, unsignalled;
	struct sockaddr_un own, peer;
	struct { uint64_t id; struct ibv_sge place; } receives[MAX_RECEIVES];
	unsigned int head, tail, max_receives;
	bool shares, is_closing;
	pthread_t responder;
};

struct packet {
	uint32_t opcode, key, immediate, is_last;
	uint64_t address;
	unsigned char payload[PAYLOAD];
};

static struct ibv_device devices[] = { { .name = "reducing" }, { .name = "plain" } };
static struct ibv_mr *regions[MAX_REGIONS];
static uint64_t received_bytes;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_receives = PTHREAD_COND_INITIALIZER;

static void unlock(void *unused) { pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int guard = pthread_mutex_lock(&lock)

static void *reach(struct ibv_pd *pd, uint32_t key, uint64_t address, size_t length)
{
	struct ibv_mr *mr = regions[key % MAX_REGIONS];

	assert(mr && mr->pd == pd && address >= (uintptr_t)mr->addr);
	assert(address + length <= (uintptr_t)mr->addr + mr->length);
	return (void *)address;
}

static void complete(struct qp *qp, struct ibv_wc wc, int requests)
{
	struct cq *cq = (struct cq *)qp->verbs.send_cq;

	assert(cq->tail - cq->head < (unsigned int)cq->verbs.cqe);
	cq->entries[cq->tail++ % cq->verbs.cqe] = (typeof(*cq->entries)){ wc, &qp->room, requests };
	if (cq->is_armed)
		eventfd_write(cq->verbs.channel->fd, 1);
	cq->is_armed = false;
}

#define EACH(held_type, new_type, result)					\
	for (size_t at = 0; at < length / sizeof(new_type); at++) {		\
		held_type a, b = ((const new_type *)new)[at];			\
										\
		memcpy(&a, held + at * sizeof(a), sizeof(a));			\
		a = result;							\
		memcpy(held + at * sizeof(a), &a, sizeof(a));			\
	}
#define ARITHMETIC(otherwise)							\
	operation == SCENICDV_SUM ? a + b : operation == SCENICDV_PRODUCT ? a * b :	\
	operation == SCENICDV_MIN ? (a < b || a != a ? a : b) :			\
	operation == SCENICDV_MAX ? (a > b || a != a ? a : b) : otherwise
#define FLOATS ARITHMETIC(b)
#define INTEGERS \
	ARITHMETIC(operation == SCENICDV_AND ? a & b : operation == SCENICDV_OR ? a | b : a ^ b)

static void reduce(int operation, int element, void *held, const void *new, size_t length)
{
	switch (element) {
	case SCENICDV_I32: EACH(int32_t, int32_t, INTEGERS) break;
	case SCENICDV_I64: EACH(int64_t, int64_t, INTEGERS) break;
	case SCENICDV_U32: EACH(uint32_t, uint32_t, INTEGERS) break;
	case SCENICDV_U64: EACH(uint64_t, uint64_t, INTEGERS) break;
	case SCENICDV_F16: EACH(_Float16, _Float16, FLOATS) break;
	case SCENICDV_BF16: EACH(__bf16, __bf16, FLOATS) break;
	case SCENICDV_F32: EACH(float, float, FLOATS) break;
	case SCENICDV_F64: EACH(double, double, FLOATS) break;
	case SCENICDV_COMPRESSED_F32: EACH(float, __bf16, FLOATS) break;
	default: abort();
	}
	received_bytes += length;
}

static bool is_compressed(uint64_t address)
{
	return (address >> TAG_SHIFT & 0x8f) == (0x80 | SCENICDV_COMPRESSED_F32);
}

static void take(struct qp *qp, const struct packet *packet, size_t length)
{
	struct ibv_wc wc = { .opcode = IBV_WC_RECV_RDMA_WITH_IMM, .imm_data = packet->immediate };
	uint64_t tag = packet->address >> TAG_SHIFT, address = packet->address ^ tag << TAG_SHIFT;
	struct ibv_pd *pd = qp->verbs.pd;
	struct ibv_sge place;
	LOCKED;

	if (packet->opcode != IBV_WR_SEND) {
		size_t in_memory = length << is_compressed(packet->address);
		void *held = reach(pd, packet->key, address, in_memory);

		assert(!tag || qp->shares);
		if (tag)
			reduce(tag >> 4 & 7, tag & 15, held, packet->payload, length);
		else
			memcpy(held, packet->payload, length);
		if (packet->opcode == IBV_WR_RDMA_WRITE || !packet->is_last)
			return;
	}
	while (qp->head == qp->tail && !qp->is_closing)
		pthread_cond_wait(&has_receives, &lock);
	if (qp->is_closing)
		return;
	wc.wr_id = qp->receives[qp->head % MAX_RECEIVES].id;
	place = qp->receives[qp->head++ % MAX_RECEIVES].place;
	if (packet->opcode == IBV_WR_SEND) {
		assert(length <= place.length);
		memcpy(reach(pd, place.lkey, place.addr, length), packet->payload, length);
		wc.opcode = IBV_WC_RECV;
	}
	complete(qp, wc, 0);
}

/* The socket gives no bytes once its QP is being destroyed. */
static void *respond(void *argument)
{
	struct qp *qp = argument;
	struct packet packet;
	ssize_t length;

	while ((length = recv(qp->socket, &packet, sizeof(packet), 0)))
		if (length > 0)
			take(qp, &packet, length - offsetof(struct packet, payload));
	return NULL;
}

static int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = (struct qp *)verbs;
	struct packet packet = { wr->opcode, wr->wr.rdma.rkey, wr->imm_data,
				 .address = wr->wr.rdma.remote_addr };
	bool is_tagged = is_compressed(packet.address), compresses = is_tagged && qp->shares;
	const char *source = (void *)wr->sg_list->addr;
	size_t left = wr->sg_list->length >> compresses;
	struct ibv_wc wc = { .wr_id = wr->wr_id };

	assert(qp->room-- > 0 && wr->num_sge == 1 && !wr->next);
	if (!(wr->send_flags & IBV_SEND_INLINE)) {
		LOCKED;

		reach(verbs->pd, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
	}
	while (!packet.is_last && !wc.status) {
		size_t length = left < PAYLOAD ? left : PAYLOAD;

		for (size_t at = 0; compresses && at < length / 2; at++)
			((__bf16 *)packet.payload)[at] = ((const float *)source)[at];
		if (!compresses)
			memcpy(packet.payload, source, length);
		packet.is_last = !(left -= length);
		if (sendto(qp->socket, &packet, offsetof(struct packet, payload) + length,
			   MSG_NOSIGNAL, (void *)&qp->peer, sizeof(qp->peer)) < 0)
			wc.status = IBV_WC_RETRY_EXC_ERR;
		source += length << compresses;
		packet.address += length << is_tagged;
	}
	qp->unsignalled++;
	if (wc.status || wr->send_flags & IBV_SEND_SIGNALED) {
		LOCKED;

		complete(qp, wc, qp->unsignalled);
		qp->unsignalled = 0;
	}
	return 0;
}

static int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = (struct qp *)verbs;
	LOCKED;

	assert(qp->tail - qp->head < qp->max_receives);
	qp->receives[qp->tail % MAX_RECEIVES].id = wr->wr_id;
	qp->receives[qp->tail++ % MAX_RECEIVES].place = *wr->sg_list;
	return pthread_cond_broadcast(&has_receives);
}

static int poll_cq(struct ibv_cq *verbs, int most, struct ibv_wc *out)
{
	struct cq *cq = (struct cq *)verbs;
	int count = 0;
	LOCKED;

	for (; count < most && cq->head != cq->tail; cq->head++) {
		typeof(cq->entries) entry = &cq->entries[cq->head % verbs->cqe];

		*entry->room += entry->requests;
		out[count++] = entry->wc;
	}
	return count;
}

static int arm_cq(struct ibv_cq *cq, int solicited_only)
{
	LOCKED;

	((struct cq *)cq)->is_armed = true;
	return 0;
}

static struct sockaddr_un address_of(uint32_t number)
{
	struct sockaddr_un address = { AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/%u", getenv("MOCK_VERBS_FOLDER"),
		 number);
	return address;
}

#define NEW(type, ...) ((type *)memcpy(malloc(sizeof(type)), &(type){ __VA_ARGS__ }, sizeof(type)))

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted)
{
	struct qp *qp = NEW(struct qp, { pd->context, .pd = pd, .send_cq = wanted->send_cq },
			    .socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0),
			    .room = wanted->cap.max_send_wr,
			    .max_receives = wanted->cap.max_recv_wr);

	assert(qp->max_receives <= MAX_RECEIVES);
	for (;;) {
		qp->verbs.qp_num = arc4random_uniform(1 << 24);
		qp->own = address_of(qp->verbs.qp_num);
		if (!bind(qp->socket, (void *)&qp->own, sizeof(qp->own)))
			break;
		assert(errno == EADDRINUSE);
	}
	pthread_create(&qp->responder, NULL, respond, qp);
	return &qp->verbs;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
	if (mask & IBV_QP_DEST_QPN)
		((struct qp *)qp)->peer = address_of(attributes->dest_qp_num);
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *verbs)
{
	struct qp *qp = (struct qp *)verbs;

	{
		LOCKED;

		qp->is_closing = true;
		pthread_cond_broadcast(&has_receives);
	}
	shutdown(qp->socket, SHUT_RD);
	pthread_join(qp->responder, NULL);
	unlink(qp->own.sun_path);
	return close(qp->socket);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t length, int access)
{
	uint32_t key = 1;
	LOCKED;

	while (regions[key])
		assert(++key < MAX_REGIONS);
	/* As pinning does, this makes the pages present. */
	for (char *at = start; at < (char *)start + length; at = (char *)((uintptr_t)at | 4095) + 1)
		__atomic_fetch_add(at, 0, __ATOMIC_RELAXED);
	return regions[key] = NEW(struct ibv_mr, .pd = pd, .addr = start, .length = length,
				  .lkey = key, .rkey = key);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	LOCKED;

	regions[mr->lkey] = NULL;
	return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *cookie,
			     struct ibv_comp_channel *channel, int vector)
{
	struct cq *cq = NEW(struct cq, { .context = context, .channel = channel, .cqe = depth });

	cq->entries = calloc(depth, sizeof(*cq->entries));
	return &cq->verbs;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return NEW(struct ibv_context, .device = device, .async_fd = -1,
		   .ops = { .poll_cq = poll_cq, .req_notify_cq = arm_cq, .post_send = post_send,
			    .post_recv = post_recv });
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *out)
{
	struct ibv_port_attr *attributes = (void *)out;

	attributes->state = IBV_PORT_ACTIVE, attributes->gid_tbl_len = 1;
	return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
	*entry = (struct ibv_gid_entry){ .gid.raw = { [10] = 255, 255, 127, 0, 0, 1 },
					 .gid_type = IBV_GID_TYPE_ROCE_V2 };
	return 0;
}

struct ibv_device **ibv_get_device_list(int *count)
{
	static struct ibv_device *list[] = { &devices[0], &devices[1] };

	*count = 2;
	return list;
}

int scenicdv_query_scu(struct ibv_context *context, unsigned int scu, struct scenicdv_scu *out)
{
	LOCKED;

	*out = (struct scenicdv_scu){ "reduce", .received_bytes = received_bytes };
	return 0;
}

int scenicdv_share_scus(struct ibv_qp *qp, uint32_t scus)
{
	((struct qp *)qp)->shares = scus;
	return 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	return NEW(struct ibv_comp_channel, .fd = eventfd(0, EFD_CLOEXEC));
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cookie)
{
	return eventfd_read(channel->fd, &(eventfd_t){ 0 });
}

/* A test makes few objects, so none is freed. */
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return NEW(struct ibv_pd, context); }
int ibv_dealloc_pd(struct ibv_pd *pd) { return 0; }
int ibv_close_device(struct ibv_context *context) { return 0; }
int ibv_destroy_cq(struct ibv_cq *cq) { return 0; }
int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) { return close(channel->fd); }
void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int count) {}
void ibv_free_device_list(struct ibv_device **list) {}
const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }
const char *ibv_wc_status_str(enum ibv_wc_status status) { return "the peer's QP is gone"; }
bool scenicdv_is_supported(struct ibv_device *device) { return device == &devices[0]; }
unsigned int scenicdv_scu_count(struct ibv_context *context) { return 1; }
