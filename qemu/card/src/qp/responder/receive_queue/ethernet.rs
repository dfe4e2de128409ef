// SPDX-License-Identifier: MIT

//! The receive queue of an Ethernet QP (§10.3).

use scenic_abi::cqe::{CompletionFlags, CompletionKind, CompletionStatus, Cqe};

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
        frame: &[u8],
        description: Cqe,
    ) -> Result<bool, QpError> {
        let Some(ring) = &mut self.ring else {
            return Ok(false);
        };
        let size = usize::from(context.config.buffer_size);
        let buffers = frame.len().div_ceil(size) as u32;
        if !(ring.has_posted(env.host, buffers)?
            && env.cq_accepts(context.config.receive_cq, buffers))
        {
            return Ok(false);
        }
        for (part, left) in frame.chunks(size).zip((0..buffers).rev()) {
            self.take_receive(env, context)?;
            if let Err(status) = self.fill_buffer(env, context, part) {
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
