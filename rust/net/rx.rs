// SPDX-License-Identifier: GPL-2.0

//! The host's side of a receive ring.
//!
//! The queue owns each buffer from the moment that it gives the driver its address, until the
//! driver reports it filled. The hardware must fill them in the order in which they were posted.
//! A buffer is a page that is laid out for XDP, or a chunk of an AF_XDP socket's memory.
//!
//! Hardware that splits headers from payload has a second ring, with [buffers](PayloadBuffer) that
//! may come from a memory provider. [`napi`](super::napi) has an example.
//!
//! C header: `include/net/xdp.h`

mod fifo;
mod payload;

use super::{
    channel::with_bh_disabled,
    page_pool::{Memory, Pool, Purpose, QueueInfo, PAGE},
    skb::MAX_BUFFERS,
    xdp, xsk, Device,
};
use crate::bindings;
use core::{mem, ptr::NonNull};
use fifo::Fifo;
use kernel::{dma::DmaAddress, prelude::*};
pub use payload::PayloadBuffer;
use payload::{Payload, Piece};

pub(super) const HEADROOM: u32 = bindings::NET_RX_HEADROOM;

/// The bytes that the device may write to a buffer that is a page.
pub const PAGE_CAPACITY: u32 = PAGE - HEADROOM - bindings::NET_RX_TAILROOM;

/// A ring is refilled once it lacks one of this many equal parts.
const BATCHES_IN_RING: u32 = 64;

/// Where a queue's buffers come from.
enum Source {
    Pages(Pool),
    Socket(xsk::Socket),
}

/// How far the frame in the buffers so far has got.
enum Assembly {
    Idle,
    /// [`Queue::context`] describes it, and owns its buffers.
    Pages,
    Socket(NonNull<bindings::xdp_buff>),
    /// Something was wrong with it, and the rest of its buffers are dropped.
    Bad,
}

/// The buffers of a receive queue. The order of the fields is that of teardown.
///
/// # Invariants
///
/// `posted` owns buffers of `source`: a pool's [`Memory`], or the addresses of a socket's
/// `struct xdp_buff`. Each is there with its DMA address.
pub(super) struct Queue {
    assembly: Assembly,
    context: xdp::Context,
    posted: Fifo<(usize, DmaAddress)>,
    payload: Option<Payload>,
    info: QueueInfo,
    source: Source,
}

// SAFETY: The buffers may be freed on any CPU.
unsafe impl Send for Queue {}

impl Queue {
    /// Makes queue `index`, for `size` buffers from `socket` or else from a pool.
    ///
    /// # Safety
    ///
    /// As for [`Pool::new`].
    pub(super) unsafe fn new(
        dev: &Device,
        index: u32,
        size: u32,
        socket: Option<xsk::Socket>,
    ) -> Result<Self> {
        let (info, source) = match socket {
            Some(socket) => (QueueInfo::new(dev, index, None)?, Source::Socket(socket)),
            None => {
                // SAFETY: Guaranteed by the caller.
                let pool = unsafe { Pool::new(dev, index, size, Purpose::Frames) }?;
                (
                    QueueInfo::new(dev, index, Some(&pool))?,
                    Source::Pages(pool),
                )
            }
        };
        Ok(Self {
            assembly: Assembly::Idle,
            context: xdp::Context::new(),
            posted: Fifo::new(size)?,
            payload: None,
            info,
            source,
        })
    }

    /// Gives it `pages` pages for payload, and says whether it can have any.
    ///
    /// # Safety
    ///
    /// As for [`Pool::new`].
    pub(super) unsafe fn add_payload(
        &mut self,
        dev: &Device,
        index: u32,
        pages: u32,
    ) -> Result<bool> {
        if matches!(self.source, Source::Pages(_)) && self.payload.is_none() {
            // SAFETY: Guaranteed by the caller.
            self.payload = Some(unsafe { Payload::new(dev, index, pages) }?);
        }
        Ok(self.payload.is_some())
    }

    /// The pools, of which there are up to three.
    pub(super) fn pools(&self) -> [Option<*mut bindings::page_pool>; 3] {
        let own = match &self.source {
            Source::Pages(pool) => Some(pool),
            Source::Socket(_) => None,
        };
        let payload = self.payload.iter().flat_map(Payload::pools);
        let mut pools = Iterator::chain(own.into_iter(), payload).map(Pool::as_raw);
        core::array::from_fn(|_| pools.next())
    }

    /// Whether its payload buffers are a memory provider's.
    pub(super) fn has_provider(&self) -> bool {
        self.payload.as_ref().is_some_and(Payload::is_provided)
    }

    /// The socket, with what XDP knows of the queue.
    pub(super) fn socket(&mut self) -> Option<(&mut xsk::Socket, &QueueInfo)> {
        match &mut self.source {
            Source::Socket(socket) => Some((socket, &self.info)),
            Source::Pages(_) => None,
        }
    }

    pub(super) fn buffer_size(&self) -> u32 {
        match &self.source {
            Source::Pages(_) => PAGE_CAPACITY,
            Source::Socket(socket) => socket.buffer_size(),
        }
    }

    #[inline]
    pub(super) fn needs_refill(&self) -> bool {
        // A socket has to be told whether its application must wake us, however little it lacks.
        matches!(self.source, Source::Socket(_))
            || self.posted.room() >= self.posted.capacity().div_ceil(BATCHES_IN_RING)
            || self.payload.as_ref().is_some_and(Payload::needs_refill)
    }

    pub(super) fn is_starved(&self) -> bool {
        const LONGEST_PAYLOAD: u32 = 1 << u16::BITS;
        let lacks_payload = |payload: &Payload| payload.room() < LONGEST_PAYLOAD;
        match &self.source {
            Source::Socket(socket) => self.posted.len() == 0 && !socket.wakes_us(),
            Source::Pages(_) => {
                (self.posted.len() as usize) < MAX_BUFFERS && !self.posted.is_full()
                    || self.payload.as_ref().is_some_and(lacks_payload)
            }
        }
    }

    /// Drops the frame so far, and enters `next`.
    ///
    /// # Safety
    ///
    /// Bottom halves must be off and interrupts on, and nothing else may be using the pools'
    /// caches.
    pub(super) unsafe fn drop_frame(&mut self, is_over: bool) {
        let next = if is_over {
            Assembly::Idle
        } else {
            Assembly::Bad
        };
        // SAFETY: The frame is owned; the rest is up to the caller.
        unsafe {
            match mem::replace(&mut self.assembly, next) {
                Assembly::Pages => bindings::xdp_return_buff_outside_poll(self.context.as_raw()),
                Assembly::Socket(raw) => bindings::xsk_buff_free(raw.as_ptr()),
                Assembly::Idle | Assembly::Bad => {}
            }
        }
    }

    /// Adds the `len` bytes in the oldest buffer to the frame. Fails if none is posted.
    ///
    /// # Safety
    ///
    /// Only the poll of the queue's channel may call this, with a budget.
    #[inline]
    pub(super) unsafe fn take_buffer(&mut self, len: u32) -> Result {
        let Some((buffer, _)) = self.posted.pop() else {
            // SAFETY: This is the poll.
            unsafe { self.drop_frame(true) };
            return Err(EINVAL);
        };
        // The stack and XDP programs take an Ethernet header for granted.
        let least = match self.assembly {
            Assembly::Idle => bindings::ETH_HLEN,
            _ => 1,
        };
        let fits = (least..=self.buffer_size()).contains(&len);
        // SAFETY: The buffer is the source's and is ours, it holds `len` bytes if they fit, and
        // this is the poll.
        unsafe {
            match (&self.source, &self.assembly) {
                (Source::Pages(pool), Assembly::Idle) if fits => {
                    pool.sync_for_cpu(buffer, 0, len);
                    self.context.start(&self.info, buffer, len);
                    self.assembly = Assembly::Pages;
                    return Ok(());
                }
                (Source::Pages(pool), Assembly::Pages) if fits => {
                    pool.sync_for_cpu(buffer, 0, len);
                    if bindings::xdp_buff_add_separate_frag(
                        self.context.as_raw(),
                        buffer,
                        HEADROOM,
                        len,
                        PAGE,
                    ) {
                        return Ok(());
                    }
                }
                (Source::Socket(_), Assembly::Idle) if fits => {
                    let raw = NonNull::new_unchecked(buffer as *mut bindings::xdp_buff);
                    bindings::xsk_buff_set_size(raw.as_ptr(), len);
                    bindings::xsk_buff_dma_sync_for_cpu(raw.as_ptr());
                    self.assembly = Assembly::Socket(raw);
                    return Ok(());
                }
                _ => {}
            }
            self.free(buffer);
            self.drop_frame(false);
        }
        Ok(())
    }

    /// Adds the next `len` bytes of the payload buffers to the frame. Fails if fewer are posted.
    ///
    /// # Safety
    ///
    /// As for [`Self::take_buffer`].
    #[inline]
    pub(super) unsafe fn take_payload(&mut self, len: u32, runs_xdp: bool) -> Result {
        // A program that grows a frame takes each fragment for part of one page.
        let longest = if runs_xdp { PAGE } else { !(PAGE - 1) };
        let (raw, mut is_whole) = (
            self.context.as_raw(),
            matches!(self.assembly, Assembly::Pages),
        );
        let keep = |it: Piece| {
            if is_whole {
                // SAFETY: A whole frame is valid, and takes over the piece's reference.
                is_whole = unsafe {
                    bindings::xdp_buff_add_separate_frag(raw, it.memory, it.offset, it.len, it.span)
                };
            }
            is_whole
        };
        // SAFETY: Interrupts are on in a poll with a budget.
        let take = |payload: &mut Payload| unsafe { payload.take(len, longest, keep) };
        let taken = self.payload.as_mut().map_or(Err(EINVAL), take);
        if taken.is_err() || !is_whole {
            // SAFETY: This is the poll.
            unsafe { self.drop_frame(taken.is_err()) };
        }
        taken
    }

    /// Ends the frame, and gives it up unless it is bad. It is valid until the queue is used again,
    /// and is followed by room for its [`xdp::Metadata`].
    #[inline]
    pub(super) fn finish_frame(&mut self) -> Option<*mut bindings::xdp_buff> {
        match mem::replace(&mut self.assembly, Assembly::Idle) {
            Assembly::Pages => Some(self.context.as_raw()),
            Assembly::Socket(raw) => Some(raw.as_ptr()),
            Assembly::Idle | Assembly::Bad => None,
        }
    }

    /// # Safety
    ///
    /// The caller must give up a buffer of the source, with interrupts on.
    unsafe fn free(&self, buffer: Memory) {
        // SAFETY: Guaranteed by the caller.
        unsafe {
            match &self.source {
                Source::Pages(pool) => pool.put(buffer),
                Source::Socket(_) => bindings::xsk_buff_free(buffer as *mut _),
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: The queue is no longer polled, and is dropped where sleeping is allowed.
        with_bh_disabled(|| unsafe { self.drop_frame(true) });
        while let Some((buffer, _)) = self.posted.pop() {
            // SAFETY: By the type invariant.
            unsafe { self.free(buffer) };
        }
    }
}

/// The right to post buffers to a channel's rings.
///
/// # Invariants
///
/// The queue's pools are linked to no NAPI instance, or this is that instance's poll with a budget.
pub struct Buffers<'a> {
    queue: &'a mut Queue,
    flags: bindings::gfp_t,
}

impl<'a> Buffers<'a> {
    /// # Safety
    ///
    /// The type invariant must hold for `'a`, and `flags` must suit the context.
    pub(super) unsafe fn new(queue: &'a mut Queue, flags: bindings::gfp_t) -> Self {
        Self { queue, flags }
    }

    /// The bytes that the device may write to each buffer.
    pub fn size(&self) -> u32 {
        self.queue.buffer_size()
    }

    /// The addresses of the buffers that are posted, oldest first.
    pub fn posted(&self) -> impl Iterator<Item = DmaAddress> + '_ {
        self.queue.posted.iter().map(|(_, address)| address)
    }

    /// Has `post` write the addresses of new buffers to the ring, until that is full or there is no
    /// memory. An AF_XDP socket has none to give before its channel runs, which is no failure.
    #[inline]
    pub fn refill(&mut self, mut post: impl FnMut(DmaAddress)) -> Result {
        let Queue { posted, source, .. } = &mut *self.queue;
        let mut fill = |alloc: &mut dyn FnMut() -> Result<(usize, DmaAddress)>| {
            while !posted.is_full() {
                let (buffer, address) = alloc()?;
                posted.push((buffer, address));
                post(address);
            }
            Ok(())
        };
        match source {
            Source::Pages(pool) => fill(&mut || {
                // SAFETY: By the type invariant.
                let (memory, start) = unsafe { pool.alloc(self.flags) }?;
                Ok((memory, start + DmaAddress::from(HEADROOM)))
            }),
            Source::Socket(socket) => socket.refill(fill),
        }
    }

    /// The same for the payload ring, if the channel has one. The hardware writes each frame's
    /// payload from the next unused page on, and goes on into later buffers. It is no failure if a
    /// memory provider has too few, since that is up to an application.
    #[inline]
    pub fn refill_payload(&mut self, post: impl FnMut(PayloadBuffer)) -> Result {
        // SAFETY: By the type invariant.
        let refill = |payload: &mut Payload| unsafe { payload.refill(self.flags, post) };
        self.queue.payload.as_mut().map_or(Ok(()), refill)
    }
}

#[cfg(kext_kunit)]
mod tests;
