// SPDX-License-Identifier: MIT

//! Shared receive queues (§8.5).

use scenic_abi::command::queue::CreateSrq;
use scenic_abi::command::Status;
use scenic_abi::doorbell::Slot;
use scenic_abi::encode::WorkQueue;
use scenic_abi::eqe::EventKind;
use scenic_abi::registers::Capabilities;

use super::{BufferPool, Doorbell, DoorbellAllocator, EqTable, Event, QueueError, ReceiveWqe, Wq};
use crate::limits::require;
use crate::memory::TranslationTable;
use crate::table::Table;
use crate::Host;

pub struct Srq {
    pub context: CreateSrq,
    ring: Wq,
    pub limit: u32,
    pub failed: bool,
    /// The QPs that use it.
    pub users: u32,
}

impl Srq {
    pub fn arm(&mut self, limit: u32) -> Result<(), Status> {
        require(limit <= self.ring.depth())?;
        self.limit = limit;
        Ok(())
    }
}

/// All SRQs.
pub struct SrqTable {
    pub table: Table<Srq>,
    max_depth: u32,
    /// Whether an SRQ has failed whose QPs have not been told.
    pub any_failed: bool,
}

impl SrqTable {
    pub fn new(caps: &Capabilities) -> Self {
        Self {
            table: Table::new(0..caps.srqs),
            max_depth: caps.work_depth,
            any_failed: false,
        }
    }

    pub fn create(
        &mut self,
        host: &mut dyn Host,
        translations: &TranslationTable,
        records: &mut DoorbellAllocator,
        number: u32,
        context: CreateSrq,
    ) -> Result<(), Status> {
        self.table.check_vacant(number)?;
        require(context.reserved == 0)?;
        let mut ring = Wq::load(
            host,
            translations,
            &context.ring,
            self.max_depth,
            Doorbell::new(context.doorbell, Slot::Receive),
            WorkQueue::receive,
        )?;
        records.claim(host, context.doorbell)?;
        ring.restart(host);
        self.table.insert(
            number,
            Srq {
                context,
                ring,
                limit: 0,
                failed: false,
                users: 0,
            },
        );
        Ok(())
    }

    pub fn destroy(
        &mut self,
        records: &mut DoorbellAllocator,
        events: &mut EqTable,
        number: u32,
    ) -> Result<(), Status> {
        if self.table.object(number)?.users != 0 {
            return Err(Status::InUse);
        }
        records.release(self.table.remove(number)?.context.doorbell);
        events.remove(number, &[EventKind::SrqLimit, EventKind::SrqError]);
        Ok(())
    }

    /// Takes the next WQE of SRQ `number`, which frees its entry.
    pub fn take(
        &mut self,
        host: &mut dyn Host,
        events: &mut EqTable,
        wqe_buffers: &mut BufferPool,
        number: u32,
    ) -> Result<Option<ReceiveWqe>, QueueError> {
        let srq = self
            .table
            .get_mut(number)
            .filter(|srq| !srq.failed)
            .ok_or(QueueError)?;
        let event = |kind, srq: &Srq| Event {
            kind,
            object: number,
            cookie: srq.context.cookie,
        };
        let wqe = srq.ring.take_receive(host, wqe_buffers).inspect_err(|_| {
            log::warn!("SRQ {number} failed: its doorbell is impossible or its ring unreadable");
            (srq.failed, self.any_failed) = (true, true);
            events.raise(host, event(EventKind::SrqError, srq));
        })?;
        if wqe.is_some() {
            srq.ring.finish();
            if srq.limit != 0 && srq.ring.refresh(host).is_ok_and(|left| left < srq.limit) {
                srq.limit = 0;
                events.raise(host, event(EventKind::SrqLimit, srq));
            }
        }
        Ok(wqe)
    }
}
