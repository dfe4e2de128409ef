// SPDX-License-Identifier: MIT

//! The send queue of an Ethernet QP (§10.2). The port builds the frames.

use scenic_abi::cqe::{CompletionFlags, CompletionKind, CompletionStatus, Cqe, CqeExtension};
use scenic_abi::registers::Features;
use scenic_abi::wqe::{Frame, Offloads, SendFlags};

use super::Requester;
use crate::env::Env;
use crate::eth::Port;
use crate::priority::members;
use crate::qp::context::{status_cqe, Context};
use crate::queue::QueueError;
use crate::schedule::Turn;

/// The optional parts that `offloads` belong to.
fn needed_for(offloads: Offloads) -> Features {
    let segments = offloads.intersects(Offloads::SEGMENT | Offloads::FIXED_ID);
    Features::NONE
        .with(Features::SEGMENTATION, segments)
        .with(Features::UDP_SEGMENTATION, offloads.contains(Offloads::UDP))
        .with(Features::CLOCK, offloads.contains(Offloads::TIMESTAMP))
}

impl Requester {
    /// Hands the port the next packet, and completes its WQE. [`Turn::More`] says that it did.
    pub fn send_frame(
        &mut self,
        env: &mut Env,
        context: &Context,
        port: &mut Port,
    ) -> Result<Turn, QueueError> {
        let (domain, priority) = (context.domain(), usize::from(context.config.priority));
        let Some(ring) = &mut self.queue else {
            return Ok(Turn::Idle);
        };
        if let Some(length) = self.departing {
            let cq = context.config.send_cq;
            let departure = env
                .cq_accepts(cq, 1)
                .then(|| port.take_departure(context.number));
            let Some(departure) = departure.flatten() else {
                return Ok(Turn::Blocked(
                    members(port.sending()).next().unwrap_or(priority),
                ));
            };
            let entry = Cqe {
                index: ring.finish(),
                length,
                flags: CompletionFlags::DEPARTURE,
                ..status_cqe(CompletionKind::Send, CompletionStatus::Success)
            };
            let extension = CqeExtension {
                timestamp: env.timestamp(departure),
                ..CqeExtension::default()
            };
            self.departing = None;
            context.complete_with(env, cq, entry, Some(&extension))?;
        }
        if !ring.has_unfinished() && ring.refresh(env.host)? == 0 {
            return Ok(Turn::Idle);
        }
        // Without traffic classes, frames of all priorities leave in order (§11.5).
        let has_classes = env.shared.has(Features::TRAFFIC_CLASSES);
        if let Some(ahead) = members(port.sending()).next().filter(|_| !has_classes) {
            return Ok(Turn::Blocked(ahead));
        }
        if !port.can_send(priority) || !env.cq_accepts(context.config.send_cq, 1) {
            return Ok(Turn::Blocked(priority));
        }
        let wqe = env.take_send(ring)?.ok_or(QueueError)?;
        let offloads = Frame::from(wqe.header.operands).offloads;
        let is_offered = env.shared.has(needed_for(offloads));
        let gather = |packet: &mut [u8]| wqe.gather(env.host, &env.shared.keys, domain, 0, packet);
        let sent = wqe.opcode.and_then(|_| match is_offered {
            true => port.send(priority, &wqe.header, gather),
            false => Err(CompletionStatus::LocalOperation),
        });
        let is_stamped = sent.is_ok() && offloads.contains(Offloads::TIMESTAMP);
        if is_stamped {
            port.record_departure(priority, context.number);
        }
        if !has_classes {
            port.classify(priority);
        }
        let status = sent.err().unwrap_or(CompletionStatus::Success);
        let entry = Cqe {
            length: wqe.header.length,
            ..status_cqe(CompletionKind::Send, status)
        };
        if is_stamped {
            self.departing = Some(entry.length);
        } else {
            let is_signaled = wqe.header.flags.contains(SendFlags::SIGNALED);
            self.finish_send(env, context, entry, is_signaled);
        }
        env.shared.wqe_buffers.recycle(wqe.body);
        Ok(Turn::More)
    }
}
