// SPDX-License-Identifier: MIT

//! Receive requests, from the QP's own queue or from its SRQ (§8.4, §8.5).

use scenic_abi::cqe::{CompletionFlags, CompletionKind, CompletionStatus, Cqe};
use scenic_abi::memory::Access;

use super::{outcome, Qp};
use crate::env::Env;
use crate::memory::{Domain, Segments};
use crate::queue::{Broken, Srq, WorkRing};
use crate::roce::{Extra, Packet};

/// The completion of a message that `packet` ends.
pub fn arrival(kind: CompletionKind, packet: &Packet, extra: Extra, length: u32) -> Cqe {
    let (flags, data) = match extra {
        Extra::None => (CompletionFlags::NONE, 0),
        Extra::Immediate(data) => (CompletionFlags::IMMEDIATE, u32::from_le_bytes(data)),
        Extra::Invalidate(key) => (CompletionFlags::INVALIDATED, key),
    };
    let flags = flags.with(CompletionFlags::SOLICITED, packet.headers.solicited);
    Cqe {
        length,
        data,
        flags,
        ..outcome(kind, CompletionStatus::Success)
    }
}

impl Qp {
    /// Takes a receive unless it holds one, and says whether it does now.
    pub(super) fn take_receive(&mut self, env: &mut Env) -> Result<bool, Broken> {
        if self.taken.is_none() {
            self.taken = match (self.srq(), &mut self.receive) {
                (Some(srq), _) => Srq::take(env, srq)?,
                (None, Some(ring)) => ring.take_receive(env.host, &mut env.shared.spares)?,
                (None, None) => None,
            };
        }
        Ok(self.taken.is_some())
    }

    /// Writes `parts` one after another from `offset` of the taken receive on, or none of them.
    pub(super) fn fill_receive(
        &self,
        env: &mut Env,
        mut offset: u32,
        parts: &[&[u8]],
    ) -> Result<(), CompletionStatus> {
        let wqe = self.taken.as_ref().filter(|wqe| wqe.well_formed);
        let list = &wqe.ok_or(CompletionStatus::LocalOperation)?.body;
        let domain = Domain {
            pd: self.receive_pd,
            ..self.domain()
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
            segments.scatter(env.host, offset, part, self.hint)?;
            offset += part.len() as u32;
        }
        Ok(())
    }

    /// Completes the taken receive or, if there is none, the oldest in the QP's own queue.
    pub(super) fn finish_receive(&mut self, env: &mut Env, entry: Cqe) -> Result<(), Broken> {
        let taken = self.taken.take();
        let own = self.receive.as_mut().map(WorkRing::finish);
        let index = own.or(taken.as_ref().map(|wqe| wqe.tag)).ok_or(Broken)?;
        if let Some(wqe) = taken {
            env.shared.spares.recycle(wqe.body);
        }
        self.complete(env, self.context.receive_cq, Cqe { index, ..entry })
    }

    /// Fails the taken receive, if there is one.
    pub(super) fn fail_receive(&mut self, env: &mut Env, status: CompletionStatus) {
        if self.taken.is_some() {
            // A CQ that fails takes its QPs with it.
            let _ = self.finish_receive(env, outcome(CompletionKind::Receive, status));
        }
    }

    pub(super) fn flush_taken(&mut self, env: &mut Env) {
        self.fail_receive(env, CompletionStatus::Flushed);
    }
}
