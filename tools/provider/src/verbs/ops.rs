// SPDX-License-Identifier: MIT
//! The table of verbs.

use super::cq::control as cq;
use super::qp::control as qp;
use super::{address, context, domain, poll, post, region, srq};
use crate::sys;

/// libibverbs answers every verb that is missing here with `EOPNOTSUPP`.
pub fn verbs() -> sys::verbs_context_ops {
    sys::verbs_context_ops {
        free_context: Some(context::close),
        query_device_ex: Some(context::query_device),
        query_port: Some(context::query_port),

        alloc_pd: Some(domain::alloc),
        alloc_parent_domain: Some(domain::alloc_parent),
        dealloc_pd: Some(domain::dealloc),
        import_pd: Some(domain::import),
        unimport_pd: Some(domain::unimport),

        reg_mr: Some(region::register),
        reg_dmabuf_mr: Some(region::register_dmabuf),
        advise_mr: Some(sys::ibv_cmd_advise_mr),
        rereg_mr: Some(region::reregister),
        dereg_mr: Some(region::deregister),
        import_mr: Some(region::import),
        unimport_mr: Some(region::unimport),
        alloc_mw: Some(region::alloc_window),
        dealloc_mw: Some(region::dealloc_window),

        create_ah: Some(address::create),
        destroy_ah: Some(address::destroy),

        create_cq: Some(cq::create),
        create_cq_ex: Some(cq::create_extended),
        modify_cq: Some(cq::modify),
        resize_cq: Some(cq::resize),
        destroy_cq: Some(cq::destroy),
        req_notify_cq: Some(poll::arm),
        poll_cq: Some(poll::poll),

        create_srq: Some(srq::create),
        modify_srq: Some(srq::modify),
        query_srq: Some(srq::query),
        destroy_srq: Some(srq::destroy),

        create_qp: Some(qp::create),
        create_qp_ex: Some(qp::create_extended),
        modify_qp: Some(qp::modify),
        modify_qp_rate_limit: Some(qp::limit_rate),
        query_qp: Some(qp::query),
        destroy_qp: Some(qp::destroy),
        attach_mcast: Some(sys::ibv_cmd_attach_mcast),
        detach_mcast: Some(sys::ibv_cmd_detach_mcast),

        post_send: Some(post::send),
        post_recv: Some(post::receive),
        post_srq_recv: Some(post::shared_receive),
        bind_mw: Some(post::bind_window),
        ..Default::default()
    }
}
