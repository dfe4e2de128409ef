// SPDX-License-Identifier: GPL-2.0

//! The buffers for payload that the hardware has split from its headers.
//!
//! They are 32 KiB where memory allows, since the stack pays for each fragment of a packet. Frames
//! share a buffer, and each starts on a page of its own.

use super::fifo::Fifo;
use crate::{
    bindings,
    net::{
        page_pool::{Memory, Pool, Purpose, PAGE},
        Device,
    },
};
use kernel::{dma::DmaAddress, prelude::*};

/// The size of a large buffer in pages, as a power of two. The allocator keeps lists up to here.
const LARGE_ORDER: u8 = 3;

/// A buffer to post to the payload ring.
#[derive(Clone, Copy)]
pub struct PayloadBuffer {
    /// Where it starts, which is on a page.
    pub address: DmaAddress,
    /// Its size in pages, as a power of two.
    pub order: u8,
    /// Whether it is a memory provider's, and so may lie in another device.
    pub is_provided: bool,
}

/// A part of a frame.
pub(super) struct Piece {
    pub(super) memory: Memory,
    pub(super) offset: u32,
    pub(super) len: u32,
    /// The bytes that it keeps from other use.
    pub(super) span: u32,
}

/// # Invariants
///
/// - `posted` owns a reference to each of its buffers, which are `large`'s if their order is not
///   zero, and else `small`'s.
/// - `used` bytes of the oldest are taken, and `room` bytes of them all are not. Both are multiples
///   of a page.
pub(super) struct Payload {
    posted: Fifo<(Memory, u8)>,
    used: u32,
    room: u32,
    wanted_room: u32,
    small: Pool,
    /// A queue with a memory provider has none.
    large: Option<Pool>,
}

impl Payload {
    /// Sets up for `pages` pages of room, in as many buffers at most.
    ///
    /// # Safety
    ///
    /// As for [`Pool::new`].
    pub(super) unsafe fn new(dev: &Device, queue: u32, pages: u32) -> Result<Self> {
        // SAFETY: Guaranteed by the caller.
        let pool = |size, purpose| unsafe { Pool::new(dev, queue, size, purpose) };
        // SAFETY: The device is valid and ops locked.
        let is_provided = unsafe { bindings::netif_rxq_has_unreadable_mp(dev.as_raw(), queue) };
        let large = || pool(pages >> LARGE_ORDER, Purpose::LargePayload(LARGE_ORDER));
        let wanted_room = pages.checked_mul(PAGE).ok_or(EINVAL)?;
        Ok(Self {
            posted: Fifo::new(pages)?,
            used: 0,
            room: 0,
            // The last buffer may overshoot.
            wanted_room: wanted_room.min(u32::MAX - (PAGE << LARGE_ORDER)),
            small: pool(pages, Purpose::Payload)?,
            large: (!is_provided).then(large).transpose()?,
        })
    }

    pub(super) fn pools(&self) -> impl Iterator<Item = &Pool> {
        Iterator::chain(self.large.iter(), [&self.small])
    }

    fn pool(&self, order: u8) -> &Pool {
        self.large
            .as_ref()
            .filter(|_| order != 0)
            .unwrap_or(&self.small)
    }

    pub(super) fn is_provided(&self) -> bool {
        self.large.is_none()
    }

    /// The bytes that the hardware can still write.
    pub(super) fn room(&self) -> u32 {
        self.room
    }

    #[inline]
    pub(super) fn needs_refill(&self) -> bool {
        self.room < self.wanted_room
    }

    /// # Safety
    ///
    /// As for [`Pool::alloc`].
    pub(super) unsafe fn refill(
        &mut self,
        flags: bindings::gfp_t,
        mut post: impl FnMut(PayloadBuffer),
    ) -> Result {
        let is_provided = self.is_provided();
        let mut large = self.large.as_mut();
        while self.room < self.wanted_room && !self.posted.is_full() {
            // SAFETY: Guaranteed by the caller.
            let alloc = |pool: &mut Pool, flags| unsafe { pool.alloc(flags) };
            let tried = large
                .as_mut()
                .map(|pool| alloc(pool, bindings::NET_GFP_OPTIONAL));
            let ((memory, address), order) = match tried {
                Some(Ok(buffer)) => (buffer, LARGE_ORDER),
                _ => {
                    large = None;
                    match alloc(&mut self.small, flags) {
                        Err(_) if is_provided => break,
                        buffer => (buffer?, 0),
                    }
                }
            };
            self.posted.push((memory, order));
            self.room += PAGE << order;
            post(PayloadBuffer {
                address,
                order,
                is_provided,
            });
        }
        Ok(())
    }

    /// Takes the next `len` bytes in pieces of at most `longest`, a multiple of a page. `keep` is
    /// given a reference to each piece's buffer, and says whether it has kept that.
    ///
    /// # Safety
    ///
    /// Interrupts must be on.
    #[inline]
    pub(super) unsafe fn take(
        &mut self,
        mut len: u32,
        longest: u32,
        mut keep: impl FnMut(Piece) -> bool,
    ) -> Result {
        if len > self.room {
            return Err(EINVAL);
        }
        while let Some((memory, order)) = self.posted.front().filter(|_| len > 0) {
            let (offset, size) = (self.used, PAGE << order);
            let part = len.min(size - offset).min(longest);
            let span = part.next_multiple_of(PAGE);
            (self.used, self.room, len) = (offset + span, self.room - span, len - part);
            if self.used == size {
                self.posted.pop();
                self.used = 0;
            } else {
                // SAFETY: The buffer is a pool's, and `posted` holds a reference to it.
                unsafe { bindings::page_pool_ref_netmem(memory) };
            }
            let pool = self.pool(order);
            // SAFETY: The buffer is this pool's, and the piece lies within it.
            unsafe { pool.sync_for_cpu(memory, offset, part) };
            let piece = Piece {
                memory,
                offset,
                len: part,
                span,
            };
            if !keep(piece) {
                // SAFETY: The piece's reference is ours again, and interrupts are on.
                unsafe { pool.put(memory) };
            }
        }
        Ok(())
    }
}

impl Drop for Payload {
    fn drop(&mut self) {
        while let Some((memory, order)) = self.posted.pop() {
            // SAFETY: By the type invariant. Destroying a pool sleeps, so interrupts are on.
            unsafe { self.pool(order).put(memory) };
        }
    }
}
