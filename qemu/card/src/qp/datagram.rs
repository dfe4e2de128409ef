// SPDX-License-Identifier: MIT

//! The receiving side of a UD QP (§9.3).

use scenic_abi::command::qp::{QpFlags, GSI_QP};
use scenic_abi::cqe::{CompletionFlags, CompletionKind, CompletionStatus, Cqe};
use scenic_abi::eqe::EventKind;

use super::receive::arrival;
use super::Qp;
use crate::env::Env;
use crate::net::VLAN_ID_MASK;
use crate::queue::Broken;
use crate::roce::{Datagram, Deth, Packet, Request, Service, GRH_BYTES};

/// The size of a management datagram.
const MAD_BYTES: usize = 256;

impl Qp {
    /// Whether a multicast packet from this card is its own, and not wanted back.
    pub fn refuses_echo(&self, packet: &Packet) -> bool {
        self.context.flags.contains(QpFlags::NO_MULTICAST_ECHO)
            && matches!(packet.headers.service, Service::Ud(deth) if deth.source == self.number)
    }

    pub(super) fn receive_datagram(
        &mut self,
        env: &mut Env,
        datagram: &Datagram,
        packet: &Packet,
        deth: Deth,
        request: Request,
    ) {
        let Request::Send(_, extra) = request else {
            return;
        };
        // Linux never replaces a receive of QP1 that has failed, so strangers could use them all up.
        if self.number == GSI_QP && packet.payload.len() > MAD_BYTES {
            return env.shared.counters.rx_invalid += 1;
        }
        match self.take_receive(env) {
            Ok(true) => {}
            Ok(false) => return env.shared.counters.rx_no_receive += 1,
            Err(Broken) => return self.fail(env, EventKind::QpFatal),
        }
        if let Err(status) = self.fill_receive(env, 0, &[&datagram.grh(), packet.payload]) {
            self.fail_receive(env, status);
            // Anyone can send a datagram that is too long, so that must not stop the QP.
            if status != CompletionStatus::LocalLength {
                self.enter_error(env);
            }
            return;
        }
        let length = (GRH_BYTES + packet.payload.len()) as u32;
        let entry = arrival(CompletionKind::Receive, packet, extra, length);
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
        if self.finish_receive(env, entry).is_ok() {
            env.shared.counters.rx_sends += 1;
        }
    }
}
