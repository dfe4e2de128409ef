// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The one WQE encoder, and the sizes of the queues that it writes to.
//!
//! The encoder writes all that the card will read of an entry, so nothing of the entry's previous
//! lap reaches the card. An entry whose encoding failed is harmless until a doorbell covers it.

use zerocopy::IntoBytes;

use crate::command::qp::QpType;
use crate::ring::Geometry;
use crate::wqe::{
    AddressVector, Datagram, Operands, ReceiveHeader, Segment, SendFlags, SendHeader, SendOpcode,
    BLOCK_SIZE, MAX_INLINE, MAX_MESSAGE, MAX_SEGMENTS, MAX_STRIDE,
};

/// Why a request does not fit in a WQE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EncodeError {
    /// It has more segments than the queue was made for.
    TooManySegments,
    /// It has more inline data than the queue was made for.
    TooMuchInline,
    /// Its segments add up to more than [`MAX_MESSAGE`].
    TooLong,
    /// It has both segments and inline data.
    MixedPayload,
}

/// A free entry of a work queue.
pub trait Entry {
    /// Stores `bytes` at `offset`. The encoder stays within the queue's stride.
    fn write(&mut self, offset: usize, bytes: &[u8]);
}

impl Entry for &mut [u8] {
    #[inline]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        if let Some(place) = self
            .get_mut(offset..)
            .and_then(|rest| rest.get_mut(..bytes.len()))
        {
            place.copy_from_slice(bytes);
        }
    }
}

/// The shape of a work queue, and what each of its entries has room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkQueue {
    geometry: Geometry,
    payload_offset: usize,
    max_segments: u32,
    max_inline: u32,
}

impl WorkQueue {
    /// What every send queue of an RC or UC QP has room for: one segment, in the first block.
    pub const SMALLEST_CONNECTED: Self = Self {
        geometry: Geometry::holding(1, BLOCK_SIZE).unwrap(),
        payload_offset: BLOCK_SIZE - size_of::<Segment>(),
        max_segments: 1,
        max_inline: size_of::<Segment>() as u32,
    };

    /// The smallest send queue for `entries` requests of `segments` segments or `inline` bytes.
    pub fn for_sends(qp_type: QpType, entries: u32, segments: u32, inline: u32) -> Option<Self> {
        let geometry = Self::fit(send_payload_offset(qp_type), entries, segments, inline)?;
        Self::send(qp_type, geometry)
    }

    /// The smallest receive queue or SRQ for `entries` requests of `segments` segments.
    pub fn for_receives(entries: u32, segments: u32) -> Option<Self> {
        Self::receive(Self::fit(size_of::<ReceiveHeader>(), entries, segments, 0)?)
    }

    /// The send queue of this shape, if its stride is one that the card takes.
    pub fn send(qp_type: QpType, geometry: Geometry) -> Option<Self> {
        Self::new(geometry, send_payload_offset(qp_type), MAX_INLINE)
    }

    /// The receive queue or SRQ of this shape, if its stride is one that the card takes.
    pub fn receive(geometry: Geometry) -> Option<Self> {
        Self::new(geometry, size_of::<ReceiveHeader>(), 0)
    }

    fn fit(payload_offset: usize, entries: u32, segments: u32, inline: u32) -> Option<Geometry> {
        if segments > MAX_SEGMENTS || inline > MAX_INLINE {
            return None;
        }
        let payload = (segments as usize * size_of::<Segment>()).max(inline as usize);
        Geometry::holding(entries, (payload_offset + payload).max(BLOCK_SIZE))
    }

    fn new(geometry: Geometry, payload_offset: usize, inline_limit: u32) -> Option<Self> {
        if !(BLOCK_SIZE..=MAX_STRIDE).contains(&geometry.stride()) {
            return None;
        }
        let room = u32::try_from(geometry.stride().checked_sub(payload_offset)?).ok()?;
        Some(Self {
            geometry,
            payload_offset,
            max_segments: MAX_SEGMENTS.min(room / size_of::<Segment>() as u32),
            max_inline: inline_limit.min(room),
        })
    }

    /// The ring's shape.
    #[inline]
    pub const fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Where an entry's segments or inline data start, in bytes.
    #[inline]
    pub const fn payload_offset(&self) -> usize {
        self.payload_offset
    }

    /// The most segments in an entry.
    #[inline]
    pub const fn max_segments(&self) -> u32 {
        self.max_segments
    }

    /// The most inline data in an entry, in bytes.
    #[inline]
    pub const fn max_inline(&self) -> u32 {
        self.max_inline
    }
}

const fn send_payload_offset(qp_type: QpType) -> usize {
    match qp_type {
        QpType::Ud => size_of::<SendHeader>() + size_of::<AddressVector>(),
        QpType::Rc | QpType::Uc | QpType::Ethernet => size_of::<SendHeader>(),
    }
}

/// Writes one WQE: its payload first, and then the header that accounts for it.
pub struct Encoder<'a, E> {
    queue: &'a WorkQueue,
    entry: E,
    segments: u16,
    length: u32,
    is_inline: bool,
}

impl<'a, E: Entry> Encoder<'a, E> {
    /// Starts an empty request in `entry`, which belongs to `queue`.
    #[inline]
    pub fn new(queue: &'a WorkQueue, entry: E) -> Self {
        Self {
            queue,
            entry,
            segments: 0,
            length: 0,
            is_inline: false,
        }
    }

    /// The payload's length so far.
    #[inline]
    pub fn length(&self) -> u32 {
        self.length
    }

    /// Appends a segment.
    #[inline]
    pub fn segment(&mut self, segment: Segment) -> Result<(), EncodeError> {
        if self.is_inline {
            return Err(EncodeError::MixedPayload);
        }
        if u32::from(self.segments) >= self.queue.max_segments {
            return Err(EncodeError::TooManySegments);
        }
        if segment.length > MAX_MESSAGE - self.length {
            return Err(EncodeError::TooLong);
        }
        let offset = self.queue.payload_offset + usize::from(self.segments) * size_of::<Segment>();
        self.entry.write(offset, segment.as_bytes());
        self.segments += 1;
        self.length += segment.length;
        Ok(())
    }

    /// Appends inline data.
    #[inline]
    pub fn inline(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        if self.segments != 0 {
            return Err(EncodeError::MixedPayload);
        }
        let added = u32::try_from(bytes.len())
            .ok()
            .filter(|&added| added <= self.queue.max_inline - self.length)
            .ok_or(EncodeError::TooMuchInline)?;
        self.entry
            .write(self.queue.payload_offset + self.length as usize, bytes);
        self.length += added;
        self.is_inline = true;
        Ok(())
    }

    /// Sets the path of a send on a UD QP. Other queues have no place for one, and ignore it.
    #[inline]
    pub fn address(&mut self, address: &AddressVector) {
        if self.queue.payload_offset == send_payload_offset(QpType::Ud) {
            self.entry
                .write(size_of::<SendHeader>(), address.as_bytes());
        }
    }

    /// Sets both the path and the peer of a UD send that an earlier encoder has completed.
    #[inline]
    pub fn redirect(mut self, address: &AddressVector, peer: Datagram) {
        self.address(address);
        self.entry
            .write(core::mem::offset_of!(SendHeader, operands), peer.as_bytes());
    }

    /// Completes a send WQE. [`SendFlags::INLINE`] follows the payload, whatever `flags` says.
    #[inline]
    pub fn finish_send(
        mut self,
        opcode: SendOpcode,
        flags: SendFlags,
        data: u32,
        operands: Operands,
    ) {
        let header = SendHeader {
            opcode: opcode.raw(),
            flags: flags.with(SendFlags::INLINE, self.is_inline),
            segments: self.segments,
            length: self.length,
            data,
            reserved: 0,
            operands,
        };
        self.entry.write(0, header.as_bytes());
    }

    /// Completes a receive WQE. Only an SRQ uses `tag`.
    #[inline]
    pub fn finish_receive(mut self, tag: u32) {
        let header = ReceiveHeader {
            segments: self.segments.into(),
            tag,
            reserved: 0,
        };
        self.entry.write(0, header.as_bytes());
    }
}
