// SPDX-License-Identifier: MIT

//! The receive queue of an Ethernet QP (§10.3).

use scenic_abi::cqe::{CompletionFlags, CompletionKind, Cqe};

use super::ReceiveQueue;
use crate::env::Env;
use crate::memory::Segments;
use crate::qp::context::Context;
use crate::qp::error::QpError;

impl ReceiveQueue {
    /// Writes a frame to the next buffers, and says whether it had them and room in the CQ.
    pub fn deliver(
        &mut self,
        env: &mut Env,
        context: &Context,
        mut frame: &[u8],
        description: Cqe,
    ) -> Result<bool, QpError> {
        let Some(ring) = &mut self.ring else {
            return Ok(false);
        };
        let Some(buffers) = ring.buffers_for(env.host, frame.len())? else {
            return Ok(false);
        };
        if !env.cq_has_room(context.config.receive_cq, buffers) {
            return Ok(false);
        }
        for left in (0..buffers).rev() {
            self.take_receive(env, context)?;
            let buffer = self
                .current
                .as_ref()
                .and_then(|wqe| Segments::parse(&wqe.body).next());
            let size = buffer.map_or(0, |segment| segment.length as usize);
            let (part, rest) = frame.split_at(if left == 0 {
                frame.len()
            } else {
                size.min(frame.len())
            });
            if let Err(status) = self.fill_receive(env, context, 0, &[part]) {
                self.fail_receive(env, context, status);
                return Err(QpError::Receive);
            }
            let more = Cqe {
                flags: CompletionFlags::MORE,
                ..Cqe::default()
            };
            let entry = if left == 0 { description } else { more };
            let (kind, length) = (CompletionKind::Receive.raw(), part.len() as u32);
            self.finish_receive(
                env,
                context,
                Cqe {
                    kind,
                    length,
                    ..entry
                },
            )?;
            frame = rest;
        }
        Ok(true)
    }
}
