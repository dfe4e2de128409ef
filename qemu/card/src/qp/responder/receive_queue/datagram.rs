// SPDX-License-Identifier: MIT

//! The receiving side of a UD QP (§9.3).

use scenic_abi::command::qp::GSI_QP;
use scenic_abi::cqe::{CompletionFlags, CompletionKind, CompletionStatus, Cqe};

use super::{receive_cqe, ReceiveQueue};
use crate::env::Env;
use crate::net::VLAN_ID_MASK;
use crate::qp::context::Context;
use crate::qp::error::QpError;
use crate::roce::{Datagram, Deth, Packet, Request, GRH_BYTES};

/// The size of a management datagram.
const MAD_BYTES: usize = 256;

impl ReceiveQueue {
    pub fn receive_datagram(
        &mut self,
        env: &mut Env,
        context: &Context,
        datagram: &Datagram,
        packet: &Packet,
        deth: Deth,
        request: Request,
    ) -> Result<(), QpError> {
        let Request::Send(_, extra) = request else {
            return Ok(());
        };
        // Linux never replaces a receive of QP1 that has failed, so strangers could use them all up.
        if context.number == GSI_QP && packet.payload.len() > MAD_BYTES {
            env.shared.counters.rx_invalid += 1;
            return Ok(());
        }
        if !self.take_receive(env, context)? {
            env.shared.counters.rx_no_receive += 1;
            return Ok(());
        }

        if let Err(status) = self.fill_receive(env, context, 0, &[&datagram.grh(), packet.payload])
        {
            self.fail_receive(env, context, status);
            // Anyone can send a datagram that is too long, so that must not stop the QP.
            return match status {
                CompletionStatus::LocalLength => Ok(()),
                _ => Err(QpError::Receive),
            };
        }
        let length = (GRH_BYTES + packet.payload.len()) as u32;
        let entry = receive_cqe(CompletionKind::Receive, packet, extra, length);
        let family = if datagram.is_ipv4() {
            CompletionFlags::IPV4
        } else {
            CompletionFlags::IPV6
        };
        let vlan = env
            .shared
            .gids
            .tags_at_arrival(&datagram.route)
            .inner_vlan();
        let priority = datagram.route.tags.outer().unwrap_or(0) & !VLAN_ID_MASK;
        let flags = (entry.flags | CompletionFlags::NETWORK_HEADER | family)
            .with(CompletionFlags::VLAN, vlan.is_some());
        let entry = Cqe {
            source: deth.source,
            vlan_tci: priority | vlan.unwrap_or(0),
            flags,
            ..entry
        };
        if self.finish_receive(env, context, entry).is_ok() {
            env.shared.counters.rx_sends += 1;
        }
        Ok(())
    }
}
