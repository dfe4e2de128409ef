// SPDX-License-Identifier: MIT

//! Receive requests, from the QP's own queue or from its SRQ (§8.4, §8.5).

mod datagram;
mod ethernet;

use scenic_abi::cqe::{CompletionFlags, CompletionKind, CompletionStatus, Cqe};
use scenic_abi::memory::Access;

use crate::env::Env;
use crate::memory::{Domain, Segments};
use crate::qp::context::{status_cqe, Context};
use crate::queue::{PayloadRing, QueueError, ReceiveWqe, Wq};
use crate::roce::{ImmOrIeth, Packet};

/// The completion of a message that `packet` ends.
pub fn receive_cqe(kind: CompletionKind, packet: &Packet, extra: ImmOrIeth, length: u32) -> Cqe {
    let (flags, data) = match extra {
        ImmOrIeth::None => (CompletionFlags::NONE, 0),
        ImmOrIeth::Immediate(data) => (CompletionFlags::IMMEDIATE, u32::from_le_bytes(data)),
        ImmOrIeth::Invalidate(key) => (CompletionFlags::INVALIDATED, key),
    };
    let flags = flags.with(CompletionFlags::SOLICITED, packet.headers.solicited);
    Cqe {
        length,
        data,
        flags,
        ..status_cqe(kind, CompletionStatus::Success)
    }
}

#[derive(Default)]
pub struct ReceiveQueue {
    /// The QP's own, if it has one.
    ring: Option<Wq>,
    payload: Option<Box<PayloadRing>>,
    /// The PD of its receives, which is its SRQ's if it has one.
    pd: u32,
    /// The receive that is being filled.
    current: Option<ReceiveWqe>,
}

impl ReceiveQueue {
    pub fn new(ring: Option<Wq>, pd: u32) -> Self {
        Self {
            ring,
            payload: None,
            pd,
            current: None,
        }
    }

    pub fn ring(&self) -> Option<&Wq> {
        self.ring.as_ref()
    }

    pub fn restart(&mut self, env: &Env) {
        self.ring.iter_mut().for_each(|ring| ring.restart(env.host));
    }

    /// Forgets the current receive, without a completion.
    pub fn drop_current(&mut self) {
        self.current = None;
    }

    /// Takes a receive unless it holds one, and says whether it does now.
    pub fn take_receive(&mut self, env: &mut Env, context: &Context) -> Result<bool, QueueError> {
        if self.current.is_none() {
            self.current = match (context.srq(), &mut self.ring) {
                (Some(srq), _) => env.take_shared_receive(srq)?,
                (None, Some(ring)) => ring.take_receive(env.host, &mut env.shared.wqe_buffers)?,
                (None, None) => None,
            };
        }
        Ok(self.current.is_some())
    }

    /// Writes `parts` one after another from `offset` of the current receive on, or none of them.
    pub fn fill_receive(
        &self,
        env: &mut Env,
        context: &Context,
        mut offset: u32,
        parts: &[&[u8]],
    ) -> Result<(), CompletionStatus> {
        let wqe = self.current.as_ref().filter(|wqe| wqe.well_formed);
        let list = &wqe.ok_or(CompletionStatus::LocalOperation)?.body;
        let domain = Domain {
            pd: self.pd,
            ..context.domain()
        };
        let segments = Segments {
            list,
            keys: &env.shared.keys,
            domain,
        };
        let end = offset as usize + parts.iter().map(|part| part.len()).sum::<usize>();
        if end as u64 > Segments::total(list) {
            return Err(CompletionStatus::LocalLength);
        }
        if segments.are_several() {
            segments.check(end, Access::LOCAL_WRITE)?;
        }
        for part in parts {
            segments.scatter(env.host, offset, part, context.hint)?;
            offset += part.len() as u32;
        }
        Ok(())
    }

    /// Finishes the current receive or, if there is none, the oldest in the QP's own queue. Gives
    /// the index for its completion.
    fn retire(&mut self, env: &mut Env) -> Result<u32, QueueError> {
        let current = self.current.take();
        let own = self.ring.as_mut().map(Wq::finish);
        let index = own.or(current.as_ref().map(|wqe| wqe.tag));
        if let Some(wqe) = current {
            env.shared.wqe_buffers.recycle(wqe.body);
        }
        index.ok_or(QueueError)
    }

    /// Completes that receive.
    pub fn finish_receive(
        &mut self,
        env: &mut Env,
        context: &Context,
        entry: Cqe,
    ) -> Result<(), QueueError> {
        let index = self.retire(env)?;
        context.complete(env, context.config.receive_cq, Cqe { index, ..entry })
    }

    /// Fails the current receive, if there is one.
    pub fn fail_receive(&mut self, env: &mut Env, context: &Context, status: CompletionStatus) {
        if self.current.is_some() {
            // A CQ that fails takes its QPs with it.
            let _ = self.finish_receive(env, context, status_cqe(CompletionKind::Receive, status));
        }
    }

    pub fn flush_current(&mut self, env: &mut Env, context: &Context) {
        self.fail_receive(env, context, CompletionStatus::Flushed);
    }

    /// Flushes the receives that are posted to the QP's own queue.
    pub fn flush(&mut self, env: &mut Env, context: &Context) {
        // An impossible doorbell is ignored, since the QP is in ERR already.
        let _ = self.ring.as_mut().map(|ring| ring.refresh(env.host));
        while context.may_flush(env, &self.ring, context.config.receive_cq) {
            let entry = status_cqe(CompletionKind::Receive, CompletionStatus::Flushed);
            let _ = self.finish_receive(env, context, entry);
        }
    }
}
