// SPDX-License-Identifier: MIT

//! Shared receive queues (§8.5).

use scenic_abi::command::queue::CreateSrq;
use scenic_abi::command::Status;
use scenic_abi::doorbell::Slot;
use scenic_abi::encode::WorkQueue;
use scenic_abi::eqe::EventKind;

use super::{Broken, Doorbell, Event, ReceiveWqe, WorkRing};
use crate::env::Env;
use crate::limits::{require, LIMITS};

pub struct Srq {
    pub context: CreateSrq,
    ring: WorkRing,
    pub limit: u32,
    pub failed: bool,
    /// The QPs that use it.
    pub users: u32,
}

impl Srq {
    pub fn create(env: &mut Env, number: u32, context: CreateSrq) -> Result<(), Status> {
        let shared = &mut *env.shared;
        shared.srqs.check_vacant(number)?;
        require(context.reserved == 0)?;
        let mut ring = WorkRing::load(
            env.host,
            &shared.translations,
            &context.ring,
            LIMITS.work_depth,
            Doorbell::new(context.doorbell, Slot::Receive),
            WorkQueue::receive,
        )?;
        shared.records.claim(env.host, context.doorbell)?;
        ring.restart(env.host);
        shared.srqs.insert(
            number,
            Self {
                context,
                ring,
                limit: 0,
                failed: false,
                users: 0,
            },
        );
        Ok(())
    }

    pub fn destroy(env: &mut Env, number: u32) -> Result<(), Status> {
        let shared = &mut *env.shared;
        if shared.srqs.object(number)?.users != 0 {
            return Err(Status::InUse);
        }
        shared
            .records
            .release(shared.srqs.remove(number)?.context.doorbell);
        shared
            .events
            .forget(number, &[EventKind::SrqLimit, EventKind::SrqError]);
        Ok(())
    }

    pub fn arm(&mut self, limit: u32) -> Result<(), Status> {
        require(limit <= self.ring.depth())?;
        self.limit = limit;
        Ok(())
    }

    /// Takes the next WQE of SRQ `number`, which frees its entry.
    pub fn take(env: &mut Env, number: u32) -> Result<Option<ReceiveWqe>, Broken> {
        let shared = &mut *env.shared;
        let srq = shared
            .srqs
            .get_mut(number)
            .filter(|srq| !srq.failed)
            .ok_or(Broken)?;
        let event = |kind, srq: &Self| Event {
            kind,
            object: number,
            cookie: srq.context.cookie,
        };
        let wqe = srq
            .ring
            .take_receive(env.host, &mut shared.spares)
            .inspect_err(|_| {
                log::warn!(
                    "SRQ {number} failed: its doorbell is impossible or its ring unreadable"
                );
                (srq.failed, shared.srq_failed) = (true, true);
                shared
                    .events
                    .raise(env.host, event(EventKind::SrqError, srq));
            })?;
        if wqe.is_some() {
            srq.ring.finish();
            if srq.limit != 0
                && srq
                    .ring
                    .refresh(env.host)
                    .is_ok_and(|left| left < srq.limit)
            {
                srq.limit = 0;
                shared
                    .events
                    .raise(env.host, event(EventKind::SrqLimit, srq));
            }
        }
        Ok(wqe)
    }
}
