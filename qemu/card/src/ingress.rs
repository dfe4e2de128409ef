// SPDX-License-Identifier: MIT

//! The way in: frames from the wire, or from a receive buffer, to their QPs.

use scenic_abi::command::qp::MULTICAST_QP;
use scenic_abi::cqe::CompletionFlags;

use crate::buffers::WaitReason;
use crate::env::Env;
use crate::eth::{Description, Port, Queues};
use crate::priority;
use crate::qp::QpTable;
use crate::roce::{Datagram, Malformed, Packet, MAX_PAYLOAD};

/// All QPs, with their surroundings.
pub struct Ingress<'a> {
    pub qps: &'a mut QpTable,
    pub env: Env<'a>,
}

impl Queues for Ingress<'_> {
    fn deliver(&mut self, qp: u32, frame: &[u8], description: &Description) -> bool {
        let Some(priority) = self.lossless_priority(frame, description) else {
            let qp = self.qps.get_mut(qp);
            return qp.is_some_and(|qp| qp.deliver(&mut self.env, frame, description));
        };
        let is_behind = self
            .env
            .shared
            .buffers
            .has_queue(priority, WaitReason::Ring);
        if is_behind || !self.deliver_lossless(priority, qp, frame, description) {
            self.env
                .shared
                .buffers
                .enqueue(priority, frame, Some((qp, *description)));
        }
        true
    }

    fn has_payload_ring(&self, qp: u32) -> bool {
        self.qps
            .ethernet(qp)
            .is_some_and(|qp| qp.has_payload_ring())
    }
}

impl Ingress<'_> {
    /// The priority of a frame that waits for its QP. In a shared buffer none does (§11.5).
    fn lossless_priority(&self, frame: &[u8], description: &Description) -> Option<usize> {
        let buffers = &self.env.shared.buffers;
        let dcb = Some(&buffers.dcb).filter(|dcb| dcb.lossless != 0 && !buffers.is_shared)?;
        let is_stripped = description.cqe.flags.contains(CompletionFlags::VLAN);
        let tag = is_stripped.then_some(description.cqe.vlan_tci);
        Some(priority::classify_frame(dcb, frame, tag))
            .filter(|&priority| priority::contains(dcb.lossless, priority))
    }

    /// Delivers a frame, or drops it if its QP will never take it. Says no if it has to wait.
    fn deliver_lossless(
        &mut self,
        priority: usize,
        qp: u32,
        frame: &[u8],
        description: &Description,
    ) -> bool {
        if let Some(qp) = self.qps.get_mut(qp) {
            if qp.deliver(&mut self.env, frame, description) {
                self.env.shared.buffers.note_progress(priority);
                return true;
            } else if qp.takes_frames() {
                return false;
            }
        }
        self.env.shared.buffers.count_drop(priority);
        true
    }

    /// Hands a frame from the wire to the transport, or else to the port.
    pub fn dispatch(&mut self, port: &mut Port, frame: &[u8]) {
        // The port may have gone down while the frame waited in a buffer.
        if port.is_up() && !(port.fits_transport(frame) && self.receive(frame, false)) {
            port.receive(frame, self.env.now, self);
        }
    }

    /// Passes on the oldest frame that waits in a buffer for `cause`, and says whether it could.
    pub fn release(&mut self, port: &mut Port, buffer: usize, cause: WaitReason) -> bool {
        let Some(waiting) = self.env.shared.buffers.take(buffer, cause) else {
            return false;
        };
        let Some((qp, description)) = waiting.delivery else {
            self.dispatch(port, &waiting.frame);
            return true;
        };
        let is_gone = self.deliver_lossless(waiting.priority, qp, &waiting.frame, &description);
        if !is_gone {
            self.env.shared.buffers.requeue(buffer, cause, waiting);
        }
        is_gone
    }

    /// Takes a frame if it belongs to the transport (§9.1). One that is `looped` is the card's own.
    pub fn receive(&mut self, frame: &[u8], looped: bool) -> bool {
        let Some(datagram) = Datagram::parse(frame) else {
            return false;
        };
        let (route, shared) = (&datagram.route, &mut *self.env.shared);
        let multicast = route.is_multicast()
            && !shared.groups.members(route.destination).is_empty()
            && shared.gids.is_on_network(route);
        if !(looped || multicast || shared.gids.receives(route)) {
            return false;
        }
        let taken = match datagram.packet_with(|| self.env.host.prefetch()) {
            Ok(packet) if packet.payload.len() <= MAX_PAYLOAD => {
                shared.counters.rx_packets += 1;
                shared.counters.rx_bytes += packet.payload.len() as u64;
                match multicast {
                    true => self.multicast(&datagram, &packet, looped),
                    false => self.unicast(&datagram, &packet),
                }
            }
            Err(Malformed::Icrc) => {
                shared.counters.rx_bad_icrc += 1;
                return true;
            }
            _ => false,
        };
        self.env.shared.counters.rx_invalid += u64::from(!taken);
        self.propagate_errors();
        true
    }

    fn unicast(&mut self, datagram: &Datagram, packet: &Packet) -> bool {
        let qp = self.qps.get_mut(packet.headers.destination);
        qp.is_some_and(|qp| qp.receive(&mut self.env, datagram, packet))
    }

    fn multicast(&mut self, datagram: &Datagram, packet: &Packet, looped: bool) -> bool {
        if packet.headers.destination != MULTICAST_QP {
            return false;
        }
        let mut taken = false;
        let mut position = 0;
        while let Some(&member) = self
            .env
            .shared
            .groups
            .members(datagram.route.destination)
            .get(position)
        {
            if let Some(qp) = self.qps.get_mut(member) {
                taken |= looped && qp.blocks_loopback(packet)
                    || qp.receive(&mut self.env, datagram, packet);
            }
            position += 1;
        }
        taken
    }

    pub fn propagate_errors(&mut self) {
        self.qps.propagate_errors(&mut self.env);
    }
}
