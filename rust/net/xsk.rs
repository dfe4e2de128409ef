// SPDX-License-Identifier: GPL-2.0

//! AF_XDP sockets whose memory the hardware uses directly.
//!
//! A driver needs no code for them, beyond being able to [restart](super::restart) a channel. Its
//! receive ring then gets the socket's buffers, and its transmit ring the socket's frames. Each
//! frame is one buffer.
//!
//! C header: `include/net/xdp_sock_drv.h`

use super::{page_pool::QueueInfo, tx, Device, Refusal};
use crate::bindings;
use core::{mem, ptr::NonNull};
use kernel::{dma::DmaAddress, error::to_result, prelude::*};

/// A socket's pool of buffers. The kernel keeps it from the request that binds it to a queue, until
/// the one that unbinds it has returned. Nothing here says whether that has happened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Pool {
    raw: NonNull<bindings::xsk_buff_pool>,
    buffer_size: u32,
}

// SAFETY: A pool is not tied to a thread.
unsafe impl Send for Pool {}
// SAFETY: A shared reference gives nothing that safe code can do with the pool.
unsafe impl Sync for Pool {}

impl Pool {
    /// Maps a pool for `dev`.
    ///
    /// # Safety
    ///
    /// `raw` must be that of a request to bind it to `dev`.
    pub(super) unsafe fn map(dev: &Device, raw: NonNull<bindings::xsk_buff_pool>) -> Result<Self> {
        // SAFETY: The pool is valid, and the parent stays bound until it has been unbound.
        let buffer_size = unsafe {
            to_result(bindings::xsk_pool_dma_map(raw.as_ptr(), dev.raw_parent()))?;
            bindings::xsk_pool_get_rx_frame_size(raw.as_ptr())
        };
        Ok(Self { raw, buffer_size })
    }

    /// # Safety
    ///
    /// The pool must still be bound, and no active [`Socket`] may be left of it.
    pub(super) unsafe fn unmap(self) {
        // SAFETY: Guaranteed by the caller.
        unsafe { bindings::xsk_pool_dma_unmap(self.raw.as_ptr()) };
    }

    /// Refuses an MTU whose frames do not fit a buffer.
    pub(super) fn check_mtu(&self, mtu: u32) -> Result<(), Refusal> {
        if mtu.saturating_add(super::xdp::LINK_HEADERS) > self.buffer_size {
            let reason = c"the MTU is too large for the frames of an AF_XDP socket";
            return Err(Refusal::new(EINVAL, reason));
        }
        Ok(())
    }
}

/// Copies a socket's `frame` for the stack and gives it back, or gives null and leaves it alone.
///
/// The kernel's `xdp_build_skb_from_zc` makes its copy no larger than the socket's chunk, and so
/// overruns it with a frame that reaches the chunk's last bytes, as 1,514 do in 2 KiB.
///
/// # Safety
///
/// This must be the poll of `napi`, with a budget, and `frame` a single buffer of its queue.
pub(super) unsafe fn copy_to_skb(
    napi: *mut bindings::napi_struct,
    frame: *mut bindings::xdp_buff,
) -> *mut bindings::sk_buff {
    // SAFETY: Guaranteed by the caller. A program keeps its metadata to 255 bytes before the frame,
    // and leaves that an Ethernet header.
    unsafe {
        let (start, queue) = ((*frame).data_meta, (*frame).rxq);
        let len = (*frame).data_end.byte_offset_from(start) as c_uint;
        let metadata = (*frame).data.byte_offset_from(start) as u8;
        let skb = bindings::napi_alloc_skb(napi, len);
        if !skb.is_null() {
            bindings::skb_put_data(skb, start, len);
            bindings::skb_pull(skb, metadata.into());
            bindings::skb_metadata_set(skb, metadata);
            bindings::skb_record_rx_queue(skb, (*queue).queue_index as u16);
            bindings::skb_set_protocol_field(skb, bindings::eth_type_trans(skb, (*queue).dev));
            bindings::xsk_buff_free(frame);
        }
        skb
    }
}

/// One channel's use of a pool.
///
/// # Invariants
///
/// While `is_active`, the pool is bound, and no other `Socket` uses it. `sending` of its frames are
/// in the channel's transmit ring.
pub(super) struct Socket {
    pool: Pool,
    is_active: bool,
    sending: u32,
    /// Frames that the driver has refused. Completions carry no address, so reporting these while
    /// earlier ones are in the ring would give those back too soon.
    refused: u32,
}

impl Socket {
    pub(super) fn new(pool: Pool) -> Self {
        Self {
            pool,
            is_active: false,
            sending: 0,
            refused: 0,
        }
    }

    /// # Safety
    ///
    /// The pool must stay bound, and without another active socket, until this is dropped. So must
    /// `info` stay.
    pub(super) unsafe fn activate(&mut self, info: &QueueInfo) {
        // SAFETY: Guaranteed by the caller.
        unsafe { bindings::xsk_pool_set_rxq_info(self.pool.raw.as_ptr(), info.as_raw()) };
        self.is_active = true;
    }

    fn as_raw(&self) -> Option<*mut bindings::xsk_buff_pool> {
        self.is_active.then_some(self.pool.raw.as_ptr())
    }

    pub(super) fn buffer_size(&self) -> u32 {
        self.pool.buffer_size
    }

    /// Whether its owner wakes the channel when asked to, so that this need not be polled.
    pub(super) fn wakes_us(&self) -> bool {
        // SAFETY: By the type invariant.
        let asks = |pool| unsafe { bindings::xsk_uses_need_wakeup(pool) };
        self.as_raw().is_some_and(asks)
    }

    /// Has `fill` take buffers, each as the address of its `struct xdp_buff` and its DMA address.
    pub(super) fn refill(
        &mut self,
        fill: impl FnOnce(&mut dyn FnMut() -> Result<(usize, DmaAddress)>) -> Result,
    ) -> Result {
        let Some(pool) = self.as_raw() else {
            return Ok(());
        };
        // SAFETY: By the type invariant, and `&mut self` keeps other users of the fill ring out.
        unsafe {
            let filled = fill(&mut || {
                let buffer = NonNull::new(bindings::xsk_buff_alloc(pool)).ok_or(ENOMEM)?;
                let address = bindings::xsk_buff_xdp_get_dma(buffer.as_ptr());
                Ok((buffer.as_ptr() as usize, address))
            });
            match (self.wakes_us(), filled) {
                (true, Ok(())) => bindings::xsk_clear_rx_need_wakeup(pool),
                (true, Err(_)) => bindings::xsk_set_rx_need_wakeup(pool),
                (false, _) => {}
            }
            filled
        }
    }

    /// Posts the socket's frames while the ring has room, and says whether there were any.
    pub(super) fn send(&mut self, producer: &mut tx::Producer<'_, dyn tx::Transmitter>) -> bool {
        let Some(pool) = self.as_raw() else {
            return false;
        };
        let (before, mut descriptor) = (self.sending + self.refused, Default::default());
        // SAFETY: By the type invariant. The core has checked that each frame lies in the pool,
        // which stays mapped until the ring has gone.
        unsafe {
            if self.wakes_us() {
                bindings::xsk_set_tx_need_wakeup(pool);
            }
            while producer.has_spare_room() && bindings::xsk_tx_peek_desc(pool, &mut descriptor) {
                let (address, len) = (
                    bindings::xsk_buff_raw_get_dma(pool, descriptor.addr),
                    descriptor.len,
                );
                bindings::xsk_buff_raw_dma_sync_for_device(pool, address, len as usize);
                match producer.post_mapped(tx::Segment { address, len }) {
                    true => self.sending += 1,
                    false => self.refused += 1,
                }
            }
            if self.sending + self.refused == before {
                return false;
            }
            bindings::xsk_tx_release(pool);
        }
        self.complete(0);
        true
    }

    /// Gives the oldest `count` frames of those in the ring back to the socket.
    pub(super) fn complete(&mut self, mut count: u32) {
        count = count.min(self.sending);
        self.sending -= count;
        if self.sending == 0 {
            count += mem::take(&mut self.refused);
        }
        if let Some(pool) = self.as_raw().filter(|_| count > 0) {
            // SAFETY: By the type invariant, and room is reserved for each frame that was taken.
            unsafe { bindings::xsk_tx_completed(pool, count) };
        }
    }
}

impl Drop for Socket {
    /// The hardware has stopped, and its frames must not be lost to their owner.
    fn drop(&mut self) {
        self.complete(self.sending);
    }
}
