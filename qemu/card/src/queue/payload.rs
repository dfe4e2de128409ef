// SPDX-License-Identifier: MIT

//! An Ethernet QP's ring of buffers for payload (§10.5).

use std::collections::VecDeque;

use scenic_abi::command::split::{AttachPayloadRing, PayloadBuffer};
use scenic_abi::command::Status;
use scenic_abi::ring::distance;
use scenic_abi::PAGE_SIZE;
use zerocopy::IntoBytes;

use super::{Doorbell, QueueError};
use crate::memory::{Ring, TranslationTable};
use crate::{CacheHint, Host};

pub struct PayloadRing {
    ring: Ring,
    doorbell: Doorbell,
    /// The doorbell's last good value.
    producer: u32,
    next: u32,
    /// The buffers that have been read from the ring, and are not full.
    fetched: VecDeque<PayloadBuffer>,
    /// The bytes of the first of them that are taken, and those of them all that are not.
    used: usize,
    room: usize,
}

impl PayloadRing {
    pub fn load(
        host: &mut dyn Host,
        translations: &TranslationTable,
        command: &AttachPayloadRing,
        max_depth: u32,
        doorbell: Doorbell,
    ) -> Result<Self, Status> {
        let ring = Ring::load_for::<PayloadBuffer>(host, translations, &command.ring, max_depth)?;
        let first = command.ring.first_index;
        doorbell.set(host, first);
        Ok(Self {
            ring,
            doorbell,
            producer: first,
            next: first,
            fetched: VecDeque::new(),
            used: 0,
            room: 0,
        })
    }

    /// Whether the buffers that are posted hold so many bytes.
    pub fn has_room(&mut self, host: &mut dyn Host, bytes: usize) -> Result<bool, QueueError> {
        while self.room < bytes {
            if self.next == self.producer {
                let value = self.doorbell.read(host);
                if distance(self.next, value) > self.ring.geometry().depth() {
                    return Err(QueueError);
                }
                self.producer = value;
            }
            if self.next == self.producer {
                return Ok(false);
            }
            let mut buffer = PayloadBuffer::default();
            self.ring.read(host, self.next, 0, buffer.as_mut_bytes())?;
            self.next = self.next.wrapping_add(1);
            self.room += buffer.size();
            self.fetched.push_back(buffer);
        }
        Ok(true)
    }

    /// Writes `payload`, for which there is room, from the next unused page on.
    pub fn write(
        &mut self,
        host: &mut dyn Host,
        mut payload: &[u8],
        hint: CacheHint,
    ) -> Result<(), QueueError> {
        while !payload.is_empty() {
            let buffer = *self.fetched.front().ok_or(QueueError)?;
            let (offset, part) = (self.used, payload.len().min(buffer.size() - self.used));
            let span = part.next_multiple_of(PAGE_SIZE);
            (self.used, self.room) = (offset + span, self.room - span);
            if self.used == buffer.size() {
                self.fetched.pop_front();
                self.used = 0;
            }
            let target = self
                .ring
                .target_of(buffer.page().wrapping_add(offset as u64));
            target.in_order(host, |host, to| host.write(to, &payload[..part], hint))?;
            payload = &payload[part..];
        }
        Ok(())
    }
}
