// SPDX-License-Identifier: MIT

//! Work queues, and the copies that the card takes of their entries (§8.3, §8.4).

use scenic_abi::command::Status;
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::encode::WorkQueue;
use scenic_abi::memory::{Access, RingDescriptor};
use scenic_abi::ring::{distance, Geometry};
use scenic_abi::wqe::{AddressVector, ReceiveHeader, Segment, SendFlags, SendHeader, SendOpcode};
use zerocopy::{FromBytes, IntoBytes};

use super::{Doorbell, PushSlot};
use crate::limits::LIMITS;
use crate::memory::{Domain, KeyTable, Ring, Segments, TranslationTable};
use crate::{DmaError, Host};

/// A queue that cannot go on: its doorbell is impossible, or its ring cannot be read.
#[derive(Clone, Copy, Debug)]
pub struct QueueError;

impl From<DmaError> for QueueError {
    fn from(_: DmaError) -> Self {
        QueueError
    }
}

/// Buffers for the bodies of WQEs, kept so that the steady state allocates nothing.
#[derive(Default)]
pub struct BufferPool(Vec<Vec<u8>>);

impl BufferPool {
    fn take(&mut self, length: usize) -> Vec<u8> {
        let mut body = self.0.pop().unwrap_or_default();
        body.resize(length, 0);
        body
    }

    pub fn recycle(&mut self, body: Vec<u8>) {
        self.0.push(body);
    }
}

/// A send queue, a receive queue or an SRQ.
pub struct Wq {
    ring: Ring,
    layout: WorkQueue,
    doorbell: Doorbell,
    pub push: Option<PushSlot>,
    first: u32,
    /// The doorbell's last good value.
    producer: u32,
    /// The next entry to take.
    next: u32,
    /// The oldest request that is not finished.
    oldest: u32,
}

impl Wq {
    pub fn load(
        host: &mut dyn Host,
        translations: &TranslationTable,
        descriptor: &RingDescriptor,
        max_depth: u32,
        doorbell: Doorbell,
        layout: impl FnOnce(Geometry) -> Option<WorkQueue>,
    ) -> Result<Self, Status> {
        let layout = descriptor
            .geometry()
            .and_then(layout)
            .ok_or(Status::BadField)?;
        let ring = Ring::load(host, translations, descriptor, max_depth)?;
        let first = descriptor.first_index;
        Ok(Self {
            ring,
            layout,
            doorbell,
            push: None,
            first,
            producer: first,
            next: first,
            oldest: first,
        })
    }

    /// Empties the queue, and sets its doorbell to match.
    pub fn restart(&mut self, host: &dyn Host) {
        (self.producer, self.next, self.oldest) = (self.first, self.first, self.first);
        self.doorbell.set(host, self.first);
        self.push.inspect(|slot| slot.clear(host));
    }

    pub fn doorbell(&self) -> Doorbell {
        self.doorbell
    }

    pub fn depth(&self) -> u32 {
        self.ring.geometry().depth()
    }

    /// Reads the doorbell, and says how many requests wait to be taken.
    pub fn refresh(&mut self, host: &dyn Host) -> Result<u32, QueueError> {
        let value = self.doorbell.read(host);
        let possible = distance(self.oldest, self.producer)..=self.depth();
        if !possible.contains(&distance(self.oldest, value)) {
            return Err(QueueError);
        }
        self.producer = value;
        Ok(distance(self.next, value))
    }

    /// Moves past the next request, if one is posted, and gives its index.
    fn advance(&mut self, host: &dyn Host) -> Result<Option<u32>, QueueError> {
        if self.next == self.producer && self.refresh(host)? == 0 {
            return Ok(None);
        }
        let index = self.next;
        self.next = index.wrapping_add(1);
        Ok(Some(index))
    }

    /// Whether a request is known to be posted and not finished.
    pub fn has_unfinished(&self) -> bool {
        self.oldest != self.producer
    }

    /// Finishes the oldest request, taken or not, and gives its index.
    pub fn finish(&mut self) -> u32 {
        let index = self.oldest;
        self.oldest = index.wrapping_add(1);
        if self.next == index {
            self.next = self.oldest;
        }
        index
    }

    /// Copies the next send WQE. A malformed one is still a request, which fails in its turn.
    pub fn take_send(
        &mut self,
        host: &mut dyn Host,
        wqe_buffers: &mut BufferPool,
        pushed_wqes: &mut u64,
    ) -> Result<Option<SendWqe>, QueueError> {
        let Some(index) = self.advance(host)? else {
            return Ok(None);
        };
        let pushed = self.push.and_then(|slot| slot.take(host, index));
        let mut header = SendHeader::default();
        match pushed {
            Some((pushed, _)) => header = pushed,
            None => self.ring.read(host, index, 0, header.as_mut_bytes())?,
        }
        let payload_start = self.layout.payload_offset() - size_of::<SendHeader>();
        let payload_bytes = self.send_payload_bytes(&header);
        let mut body = wqe_buffers.take(payload_start + payload_bytes.unwrap_or(0));
        match pushed.as_ref().and_then(|(_, tail)| tail.get(..body.len())) {
            Some(whole) => {
                body.copy_from_slice(whole);
                *pushed_wqes += 1;
            }
            None => self.read_body(host, index, size_of::<SendHeader>(), &mut body)?,
        }
        let mut wqe = SendWqe {
            header,
            opcode: Err(CompletionStatus::LocalOperation),
            body,
            payload_start,
        };
        if payload_bytes.is_some() {
            wqe.opcode = wqe.check();
        }
        Ok(Some(wqe))
    }

    /// The size of the segments or inline data that follow `header`, if the entry has the room.
    fn send_payload_bytes(&self, header: &SendHeader) -> Option<usize> {
        if header.flags.contains(SendFlags::INLINE) {
            let fits = header.segments == 0 && header.length <= self.layout.max_inline();
            return fits.then_some(header.length as usize);
        }
        self.list_bytes(header.segments.into())
    }

    fn list_bytes(&self, segments: u32) -> Option<usize> {
        (segments <= self.layout.max_segments()).then(|| segments as usize * size_of::<Segment>())
    }

    /// Copies the next receive WQE.
    pub fn take_receive(
        &mut self,
        host: &mut dyn Host,
        wqe_buffers: &mut BufferPool,
    ) -> Result<Option<ReceiveWqe>, QueueError> {
        let Some(index) = self.advance(host)? else {
            return Ok(None);
        };
        let mut header = ReceiveHeader::default();
        self.ring.read(host, index, 0, header.as_mut_bytes())?;
        let list_bytes = self
            .list_bytes(header.segments)
            .filter(|_| header.reserved == 0);
        let mut body = wqe_buffers.take(list_bytes.unwrap_or(0));
        self.read_body(host, index, size_of::<ReceiveHeader>(), &mut body)?;
        Ok(Some(ReceiveWqe {
            tag: header.tag,
            well_formed: list_bytes.is_some(),
            body,
        }))
    }

    /// Whether at least `count` requests wait to be taken.
    pub fn has_posted(&mut self, host: &dyn Host, count: u32) -> Result<bool, QueueError> {
        Ok(distance(self.next, self.producer) >= count || self.refresh(host)? >= count)
    }

    fn read_body(
        &self,
        host: &mut dyn Host,
        index: u32,
        offset: usize,
        body: &mut [u8],
    ) -> Result<(), DmaError> {
        match body {
            [] => Ok(()),
            _ => self.ring.read(host, index, offset, body),
        }
    }
}

/// The card's copy of a send WQE.
pub struct SendWqe {
    pub header: SendHeader,
    /// What it asks for or, if it is malformed, how it fails.
    pub opcode: Result<SendOpcode, CompletionStatus>,
    /// What follows the header.
    pub body: Vec<u8>,
    payload_start: usize,
}

impl SendWqe {
    /// A request of the card's own, which has no segments.
    pub fn internal(opcode: SendOpcode, header: SendHeader) -> Self {
        Self {
            header,
            opcode: Ok(opcode),
            body: Vec::new(),
            payload_start: 0,
        }
    }

    fn check(&self) -> Result<SendOpcode, CompletionStatus> {
        let header = &self.header;
        let total = if self.is_inline() {
            header.length.into()
        } else {
            Segments::total(self.payload())
        };
        if total > LIMITS.message_size.into() {
            return Err(CompletionStatus::LocalLength);
        }
        let sound =
            total == header.length.into() && header.flags.is_valid() && header.reserved == 0;
        SendOpcode::from_raw(header.opcode)
            .filter(|_| sound)
            .ok_or(CompletionStatus::LocalOperation)
    }

    pub fn is_inline(&self) -> bool {
        self.header.flags.contains(SendFlags::INLINE)
    }

    fn payload(&self) -> &[u8] {
        &self.body[self.payload_start..]
    }

    /// The path of a datagram.
    pub fn address(&self) -> AddressVector {
        AddressVector::read_from_bytes(&self.body[..self.payload_start]).unwrap_or_default()
    }

    /// Its segments. An inline WQE has none.
    pub fn segments<'a>(&'a self, keys: &'a KeyTable, domain: Domain) -> Segments<'a> {
        Segments {
            list: if self.is_inline() {
                &[]
            } else {
                self.payload()
            },
            keys,
            domain,
        }
    }

    /// Checks that its keys grant `need`, so that a message is not begun in vain.
    pub fn check_keys(
        &self,
        keys: &KeyTable,
        domain: Domain,
        need: Access,
    ) -> Result<(), CompletionStatus> {
        let length = if self.is_inline() {
            0
        } else {
            self.header.length as usize
        };
        self.segments(keys, domain).check(length, need)
    }

    /// Fills `data` from `offset` of the message on.
    pub fn gather(
        &self,
        host: &mut dyn Host,
        keys: &KeyTable,
        domain: Domain,
        offset: u32,
        data: &mut [u8],
    ) -> Result<(), CompletionStatus> {
        if !self.is_inline() {
            return self.segments(keys, domain).gather(host, offset, data);
        }
        let inline = self
            .payload()
            .get(offset as usize..offset as usize + data.len());
        data.copy_from_slice(inline.ok_or(CompletionStatus::LocalLength)?);
        Ok(())
    }
}

/// The card's copy of a receive WQE.
pub struct ReceiveWqe {
    pub tag: u32,
    pub well_formed: bool,
    /// Its segments.
    pub body: Vec<u8>,
}
