// SPDX-License-Identifier: MIT

//! The receive queue of an Ethernet QP (§10.3, §10.5).

use scenic_abi::command::split::AttachPayloadRing;
use scenic_abi::command::Status;
use scenic_abi::cqe::{CompletionFlags, CompletionKind, CompletionStatus, Cqe, CqeExtension};
use scenic_abi::doorbell::Slot;

use super::ReceiveQueue;
use crate::env::Env;
use crate::eth::Description;
use crate::memory::Segments;
use crate::qp::context::Context;
use crate::qp::error::QpError;
use crate::queue::{Doorbell, PayloadRing};

impl ReceiveQueue {
    /// Runs `AttachPayloadRing` on an Ethernet QP.
    pub fn attach_payload_ring(
        &mut self,
        env: &mut Env,
        context: &Context,
        command: &AttachPayloadRing,
    ) -> Result<(), Status> {
        let (shared, config) = (&*env.shared, &context.config);
        let cq = shared.completions.table.get(config.receive_cq);
        if self.ring.is_none() || self.payload.is_some() || !cq.is_some_and(|cq| cq.is_extended()) {
            return Err(Status::BadState);
        }
        let ring = PayloadRing::load(
            env.host,
            &shared.translations,
            command,
            shared.caps.ethernet_depth,
            Doorbell::new(config.doorbell, Slot::Payload),
        )?;
        self.payload = Some(Box::new(ring));
        Ok(())
    }

    pub fn has_payload_ring(&self) -> bool {
        self.payload.is_some()
    }

    /// Writes a frame to the next buffers, and says whether it had them and room in the CQ.
    pub fn deliver(
        &mut self,
        env: &mut Env,
        context: &Context,
        frame: &[u8],
        description: &Description,
    ) -> Result<bool, QpError> {
        let Some(ring) = &mut self.ring else {
            return Ok(false);
        };
        let size = usize::from(context.config.buffer_size);
        let split = description.split.filter(|_| self.payload.is_some());
        let (head, payload) = frame.split_at(split.map_or(frame.len(), |at| at.min(size)));
        let buffers = head.len().div_ceil(size) as u32;
        if !(ring.has_posted(env.host, buffers)?
            && env.cq_accepts(context.config.receive_cq, buffers))
        {
            return Ok(false);
        }
        if let Some(ring) = &mut self.payload {
            if !ring.has_room(env.host, payload.len())? {
                return Ok(false);
            }
            ring.write(env.host, payload, context.hint)?;
        }
        let extension = CqeExtension {
            timestamp: env.timestamp(description.arrival),
            payload_length: payload.len() as u32,
            ..description.extension
        };
        for (part, left) in head.chunks(size).zip((0..buffers).rev()) {
            self.take_receive(env, context)?;
            if let Err(status) = self.fill_buffer(env, context, part) {
                self.fail_receive(env, context, status);
                return Err(QpError::Receive);
            }
            let more = Cqe {
                flags: CompletionFlags::MORE,
                ..Cqe::default()
            };
            let entry = Cqe {
                kind: CompletionKind::Receive.raw(),
                length: part.len() as u32,
                index: self.retire(env)?,
                ..if left == 0 { description.cqe } else { more }
            };
            context.complete_with(env, context.config.receive_cq, entry, Some(&extension))?;
        }
        Ok(true)
    }

    /// Writes `part` to the first segment of the current receive.
    fn fill_buffer(
        &self,
        env: &mut Env,
        context: &Context,
        part: &[u8],
    ) -> Result<(), CompletionStatus> {
        let first = self
            .current
            .as_ref()
            .and_then(|wqe| Segments::parse(&wqe.body).next());
        if first.is_some_and(|segment| (segment.length as usize) < part.len()) {
            return Err(CompletionStatus::LocalLength);
        }
        self.fill_receive(env, context, 0, &[part])
    }
}
