// SPDX-License-Identifier: GPL-2.0
/* What a consumer sees of a card that is reset, or that writes wrong values in its CQEs. */

#include <linux/pci.h>
#include <linux/random.h>

#include "fixture.h"

#define MESSAGE 16

static int reset_card(struct fixture *f)
{
	return pci_reset_function(to_pci_dev(f->device->dev.parent));
}

static int lost_qps(struct fixture *f)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;

	/* The SRQ is empty, so the send stays outstanding. */
	CHECK(!ib_req_notify_cq(f->requester.cq, IB_CQ_NEXT_COMP) && !post_empty_send(f, 1));
	CHECK(!reset_card(f));
	CHECK(!expect_flush_event(&f->requester, 1));
	CHECK(!ib_req_notify_cq(f->requester.cq, IB_CQ_NEXT_COMP) && !post_empty_send(f, 2));
	CHECK(!expect_flush_event(&f->requester, 2));

	CHECK(!ib_query_qp(f->responder.qp, &attr, IB_QP_STATE, &init) && attr.qp_state == IB_QPS_ERR);
	CHECK(!move_to(&f->responder, IB_QPS_ERR));
	CHECK(wait_for_completion_timeout(&f->last_wqe_reached, PATIENCE));
	return 0;
}

static int connect_in_vain(struct fixture *f)
{
	CHECK(PTR_ERR(create_qp(f, f->requester.cq, IB_QPT_RC, NULL)) == -ECONNABORTED);
	CHECK(move_to(&f->requester, IB_QPS_RTS) == -ECONNABORTED);
	return 0;
}

/* NFS reconnects as soon as its QP is flushed. After EIO, it would fail every waiting request. */
static int connect_during_reset(struct fixture *f)
{
	struct pci_dev *pdev = to_pci_dev(f->device->dev.parent);
	int result;

	pci_dev_lock(pdev);
	pdev->driver->err_handler->reset_prepare(pdev);
	result = connect_in_vain(f);
	pdev->driver->err_handler->reset_done(pdev);
	pci_dev_unlock(pdev);
	return result ?: renew_qps(f);
}

static int send_message(struct fixture *f)
{
	struct ib_sge sge = piece(f, SOURCE, MESSAGE);
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };

	get_random_bytes(f->memory + SOURCE, MESSAGE);
	return perform(f, &wr, IB_WC_SUCCESS, IB_WC_SEND);
}

/* Each receive has the buffer whose offset is its wr_id. */
static int expect_message(struct fixture *f, unsigned long *seen)
{
	struct ib_wc wc;

	CHECK(ib_poll_cq(f->responder.cq, 1, &wc) == 1 && wc.status == IB_WC_SUCCESS);
	CHECK(wc.wr_id < DEPTH * MESSAGE && !test_and_set_bit(wc.wr_id / MESSAGE, seen));
	CHECK(wc.byte_len == MESSAGE);
	CHECK(!memcmp(f->memory + SINK + wc.wr_id, f->memory + SOURCE, MESSAGE));
	return 0;
}

static int restored_objects(struct fixture *f)
{
	unsigned long seen = 0;

	for (u64 id = 0; id < DEPTH * MESSAGE; id += MESSAGE)
		CHECK(!post_receive(f, id, SINK + id, MESSAGE));
	/* This completion waits in the CQ through two resets, and the other CQ stays armed. */
	CHECK(!send_message(f));
	CHECK(!ib_req_notify_cq(f->requester.cq, IB_CQ_NEXT_COMP));
	CHECK(!reset_card(f) && !reset_card(f));
	CHECK(!expect_message(f, &seen) && is_quiet(&f->responder));

	CHECK(!renew_qps(f));
	for (int i = 1; i < DEPTH; i++)
		CHECK(!send_message(f) && !expect_message(f, &seen));
	CHECK(wait_for_completion_timeout(&f->requester.notified, PATIENCE));
	return remote_access(f);
}

static int post_signaled(struct fixture *f, u64 id)
{
	struct ib_sge sge = piece(f, SOURCE, MESSAGE);
	struct ib_ud_wr ud = {
		.wr = { .wr_id = id, .opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED,
			.sg_list = &sge, .num_sge = 1 },
		.ah = f->ah,
		.remote_qpn = f->responder.qp->qp_num,
		.remote_qkey = QKEY,
	};

	return post(f, &ud.wr);
}

/* The test has the card falsify the next entry of one end. Neither that nor a later one counts. */
static int falsified(struct fixture *f, struct end *end)
{
	struct ib_wc wc;

	for (u64 id = 0; id < 2; id++)
		CHECK(!post_receive(f, id, SINK, PAGE_SIZE));
	CHECK(!post_signaled(f, 0) && !post_signaled(f, 1));
	for (u64 id = 0; id < 2; id++)
		CHECK(!expect(end, id, IB_WC_WR_FLUSH_ERR, &wc) && !wc.byte_len && !wc.wc_flags);
	CHECK(is_quiet(end));
	return 0;
}

static int false_send(struct fixture *f)
{
	return falsified(f, &f->requester);
}

static int false_receive(struct fixture *f)
{
	return falsified(f, &f->responder);
}

const struct test_case fault_cases[] = {
	{ "lost_qps", lost_qps, IB_QPT_RC, .uses_srq = true },
	{ "restored_objects", restored_objects, IB_QPT_RC, .uses_srq = true },
	{ "connect_during_reset", connect_during_reset, IB_QPT_RC },
	{ "false_send", false_send, IB_QPT_RC },
	{ "false_receive", false_receive, IB_QPT_RC },
	{ "false_datagram", false_receive, IB_QPT_UD },
	{}
};
