// SPDX-License-Identifier: MIT

//! A QP's context (§8.1): what commands set, and the transport only reads.

use scenic_abi::command::qp::{CreateQp, QpAttributes, QpFlags, QpState, QpType};
use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe, CqeExtension};
use scenic_abi::eqe::EventKind;

use crate::env::Env;
use crate::memory::Domain;
use crate::queue::{Event, QueueError, Wq};
use crate::CacheHint;

pub struct Context {
    pub number: u32,
    pub kind: QpType,
    /// As it was created.
    pub config: CreateQp,
    pub hint: CacheHint,
    pub state: QpState,
    /// As last set. The state and the PSNs have moved on since.
    pub attributes: QpAttributes,
}

impl Context {
    pub fn domain(&self) -> Domain {
        let privileged = self.config.flags.contains(QpFlags::PRIVILEGED);
        Domain {
            pd: self.config.pd,
            qp: self.number,
            privileged,
        }
    }

    pub fn mtu(&self) -> u32 {
        self.attributes.mtu.into()
    }

    pub fn srq(&self) -> Option<u32> {
        self.config
            .flags
            .contains(QpFlags::SRQ)
            .then_some(self.config.srq)
    }

    pub fn raise(&self, env: &mut Env, kind: EventKind) {
        let event = Event {
            kind,
            object: self.number,
            cookie: self.config.cookie,
        };
        env.shared.events.raise(env.host, event);
    }

    pub fn complete(&self, env: &mut Env, cq: u32, entry: Cqe) -> Result<(), QueueError> {
        self.complete_with(env, cq, entry, None)
    }

    pub fn complete_with(
        &self,
        env: &mut Env,
        cq: u32,
        entry: Cqe,
        extension: Option<&CqeExtension>,
    ) -> Result<(), QueueError> {
        let status = CompletionStatus::from_raw(entry.status);
        if !matches!(
            status,
            Some(CompletionStatus::Success | CompletionStatus::Flushed)
        ) {
            log::debug!(
                "QP {}: request {} fails with {status:?}",
                self.number,
                entry.index
            );
            env.shared.counters.completion_errors += 1;
        }
        env.post_completion(
            cq,
            Cqe {
                qp: self.number,
                ..entry
            },
            extension,
        )
    }

    /// Whether `ring` has a request to flush to `cq` now.
    pub fn may_flush(&self, env: &mut Env, ring: &Option<Wq>, cq: u32) -> bool {
        ring.as_ref().is_some_and(Wq::has_unfinished)
            && (self.kind != QpType::Ethernet || env.cq_accepts(cq, 1))
    }
}

/// A completion that says no more than how a request ended.
pub fn status_cqe(kind: CompletionKind, status: CompletionStatus) -> Cqe {
    Cqe {
        kind: kind.raw(),
        status: status.raw(),
        ..Cqe::default()
    }
}
