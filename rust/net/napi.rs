// SPDX-License-Identifier: GPL-2.0

//! NAPI: polling a channel.
//!
//! C header: `include/linux/netdevice.h`
//!
//! # Examples
//!
//! ```
//! use kext::net::{
//!     napi::{Handler, Poll, Verdict},
//!     page_pool::Page,
//! };
//!
//! /// The driver's view of its hardware's rings.
//! trait Rings: Send + 'static {
//!     /// Takes the completions of up to `max` sent packets, and counts them.
//!     fn take_sent(&mut self, max: u32) -> u32;
//!     /// Takes a buffer that holds a whole frame, with the frame's length.
//!     fn take_received(&mut self) -> Option<(Page, u32)>;
//!     /// Posts buffers from `alloc` until the ring is full or that fails.
//!     fn refill(&mut self, alloc: impl FnMut() -> Result<Page>);
//!     fn unmask_interrupt(&mut self);
//! }
//!
//! struct ChannelNapi<R>(R);
//!
//! impl<R: Rings> Handler for ChannelNapi<R> {
//!     fn poll(&mut self, poll: &mut Poll<'_>) -> u32 {
//!         let sent = self.0.take_sent(poll.reapable());
//!         // It cannot fail, since no more were taken than are reapable.
//!         let _ = poll.reap_sent(sent);
//!
//!         let mut frames = 0;
//!         while frames < poll.budget() {
//!             let Some((page, len)) = self.0.take_received() else { break };
//!             frames += 1;
//!             let Ok(frame) = poll.start_frame(page, len) else { continue };
//!             if let Verdict::Pass(packet) = poll.run_xdp(frame) {
//!                 poll.receive(packet);
//!             }
//!         }
//!         self.0.refill(|| poll.alloc_page());
//!         frames
//!     }
//!
//!     fn rearm(&mut self) {
//!         self.0.unmask_interrupt();
//!     }
//! }
//! ```

use super::{
    page_pool::{Page, Pool},
    skb::{Received, SkBuff},
    tx, xdp, Device,
};
use crate::{
    bindings, irq,
    sync::{new_spinlock_irq, SpinLockIrq},
};
use core::{cell::UnsafeCell, marker::PhantomData, ptr::NonNull};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
    types::Opaque,
};

/// The side of a driver's channel that handles completions. It must not sleep.
pub trait Handler: Send + 'static {
    /// Reaps what was sent, receives up to [`Poll::budget`] frames, and returns how many it did.
    ///
    /// Returning the whole budget asks to be polled again.
    fn poll(&mut self, poll: &mut Poll<'_>) -> u32;

    /// Polling has ended: has the hardware interrupt for anything that `poll` has not seen.
    fn rearm(&mut self);
}

/// A `struct napi_struct`, and the way from it to its channel.
///
/// # Invariants
///
/// Unless the instance is enabled, `NAPI_STATE_SCHED` is set, so scheduling it does nothing. While
/// it is enabled, `channel` points to its channel.
#[repr(C)]
#[pin_data]
pub(super) struct Instance {
    #[pin]
    raw: Opaque<bindings::napi_struct>,
    pub(super) channel: Atomic<*mut c_void>,
    /// The RCU state when the instance was deleted. Readers may find it until a grace period later.
    deleted_at: Atomic<c_ulong>,
}

// SAFETY: The structure is not tied to a thread.
unsafe impl Send for Instance {}

// SAFETY: Scheduling is safe from anywhere, and everything else happens under the RTNL or in a
// poll.
unsafe impl Sync for Instance {}

impl Instance {
    pub(super) fn new() -> Result<Arc<Self>> {
        assert_linux_series!(
            [(7, 2), (7, 3)],
            "check that `NAPI_STATE_SCHED` alone keeps an instance that was never added idle"
        );
        let init = pin_init!(Self {
            raw <- Opaque::ffi_init(|raw: *mut bindings::napi_struct| {
                // SAFETY: `raw` is valid for writes.
                unsafe {
                    raw.write_bytes(0, 1);
                    (*raw).state = 1 << bindings::NAPI_STATE_SCHED;
                }
            }),
            channel: Atomic::new(core::ptr::null_mut()),
            // SAFETY: The function has no requirements.
            deleted_at: Atomic::new(unsafe { bindings::get_completed_synchronize_rcu() }),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::napi_struct {
        self.raw.get()
    }

    /// Takes the instance off its device.
    ///
    /// # Safety
    ///
    /// It must have been added to a device that is still alive, and be disabled.
    pub(super) unsafe fn delete(&self) {
        // SAFETY: Guaranteed by the caller.
        let now = unsafe {
            bindings::__netif_napi_del(self.as_raw());
            bindings::get_state_synchronize_rcu()
        };
        self.deleted_at.store(now, Relaxed);
    }

    /// Waits until nobody can find the deleted instance. A whole set shares one grace period.
    pub(super) fn wait_for_readers(&self) {
        // SAFETY: The value is an RCU state.
        unsafe { bindings::cond_synchronize_rcu_expedited(self.deleted_at.load(Relaxed)) };
    }
}

/// Schedules the poll of a channel, from any context. It does nothing unless the channel runs.
#[derive(Clone)]
pub struct Trigger(pub(super) Arc<Instance>);

impl Trigger {
    /// Has the channel polled soon.
    pub fn schedule(&self) {
        // SAFETY: The instance is enabled, or by its invariant this does nothing.
        unsafe { bindings::napi_schedule(self.0.as_raw()) };
    }
}

/// Leads to the [`Trigger`] of whichever channel serves a queue. An interrupt needs one, since it
/// is requested at probe and outlasts the channels.
#[derive(Clone)]
pub struct Route(Arc<SpinLockIrq<Option<Trigger>>>);

impl Route {
    /// A route that leads nowhere yet.
    pub fn new() -> Result<Self> {
        Arc::pin_init(new_spinlock_irq!(None), GFP_KERNEL).map(Self)
    }

    /// Makes it lead to `trigger`.
    pub fn set(&self, trigger: Trigger) {
        let _dropped_without_the_lock = self.0.lock().replace(trigger);
    }

    /// Has that channel polled soon. Works in any context.
    pub fn schedule(&self) {
        if let Some(trigger) = &*self.0.lock() {
            trigger.schedule();
        }
    }
}

impl irq::Handler for Route {
    fn interrupt(&self) {
        self.schedule();
    }
}

/// What became of a received frame.
pub enum Verdict<'a> {
    /// It is for the stack.
    Pass(Received<'a>),
    /// The XDP program dropped it.
    Dropped,
    /// The XDP program sent it back with `XDP_TX`.
    Transmitted,
    /// The XDP program redirected it.
    Redirected,
    /// The XDP program aborted, or what it asked for failed.
    Failed,
    /// There was no memory for a socket buffer.
    NoMemory,
}

/// Proof of running in a channel's poll, and what that allows.
///
/// # Invariants
///
/// It lives only within the poll of the running channel that all its members belong to.
pub struct Poll<'a> {
    pub(super) dev: &'a Device,
    pub(super) napi: &'a Instance,
    pub(super) budget: c_int,
    pub(super) pool: &'a mut Pool,
    pub(super) program: Option<&'a xdp::Program>,
    pub(super) ring: &'a tx::Ring,
    pub(super) transmitter: &'a UnsafeCell<dyn tx::Transmitter>,
    pub(super) needs_doorbell: bool,
    pub(super) needs_redirect_flush: bool,
}

impl<'a> Poll<'a> {
    /// The interface.
    pub fn device(&self) -> &Device {
        self.dev
    }

    /// The most frames to receive. With none, as for netpoll, only transmissions may be reaped.
    pub fn budget(&self) -> u32 {
        self.budget as u32
    }

    /// Whether an XDP program sees, and may change, the frames.
    pub fn runs_xdp(&self) -> bool {
        self.program.is_some()
    }

    /// The most packets that [`Poll::reap_sent`] takes now. Without a budget, that is only those
    /// before the oldest XDP frame.
    pub fn reapable(&self) -> u32 {
        // SAFETY: By the type invariant.
        unsafe { self.ring.reapable(self.budget) }
    }

    /// Frees the oldest `count` packets of the transmit ring, which the hardware has finished with.
    ///
    /// Returns whether that woke the queue. Fails if fewer are [reapable](Poll::reapable).
    pub fn reap_sent(&mut self, count: u32) -> Result<bool> {
        // SAFETY: By the type invariant.
        unsafe { self.ring.reap(count, self.budget) }
    }

    /// Netpoll, which gives no budget, may have interrupted a user of the pool.
    fn pool(&mut self) -> Result<&mut Pool> {
        (self.budget > 0).then_some(&mut *self.pool).ok_or(EAGAIN)
    }

    /// Allocates a receive buffer.
    pub fn alloc_page(&mut self) -> Result<Page> {
        // SAFETY: This is the poll that the pool is linked to.
        unsafe { self.pool()?.alloc(bindings::NET_GFP_NAPI) }
    }

    /// Starts a frame with the `len` bytes that the device wrote to `page`.
    pub fn start_frame(&mut self, page: Page, len: u32) -> Result<xdp::Buff> {
        xdp::Buff::new(self.pool()?, page, len)
    }

    /// Adds to `frame` the `len` bytes that the device wrote to `page`.
    pub fn extend_frame(&mut self, frame: &mut xdp::Buff, page: Page, len: u32) -> Result {
        frame.append(self.pool()?, page, len)
    }

    /// Runs the XDP program, if there is one, on a whole frame, and carries out its action.
    pub fn run_xdp(&mut self, mut frame: xdp::Buff) -> Verdict<'a> {
        let fragmented = frame.has_fragments();
        let Ok(raw) = self.pool().and_then(|pool| frame.set_rxq(pool)) else {
            return Verdict::Failed;
        };
        let Some(program) = self.program else {
            // SAFETY: `raw` is `frame`, bound to this poll's pool.
            return unsafe { Self::pass(raw) }.finish(frame);
        };
        if fragmented && !program.handles_fragments() {
            return Verdict::Failed;
        }
        // SAFETY: `raw` is `frame`, bound to this poll's pool.
        unsafe { self.run(program, raw) }.finish(frame)
    }

    /// # Safety
    ///
    /// `frame` must be valid and bound to this poll's pool.
    unsafe fn run(
        &mut self,
        program: &xdp::Program,
        frame: *mut bindings::xdp_buff,
    ) -> Outcome<'a> {
        let (dev, program) = (self.dev.as_raw(), program.as_raw());
        // SAFETY: The arguments are valid, and this is the poll of the queue that the frame came in
        // on, which is what each of these calls asks.
        unsafe {
            let action = bindings::bpf_prog_run_xdp(program, frame);
            match action {
                bindings::xdp_action_XDP_PASS => return Self::pass(frame),
                bindings::xdp_action_XDP_DROP => {
                    bindings::xdp_return_buff(frame);
                    return Outcome::Consumed(Verdict::Dropped);
                }
                bindings::xdp_action_XDP_TX => {
                    if self.xdp_tx(frame) {
                        return Outcome::Consumed(Verdict::Transmitted);
                    }
                }
                bindings::xdp_action_XDP_REDIRECT => {
                    // A broadcast that fails may have queued some copies, which need the flush.
                    self.needs_redirect_flush = true;
                    if bindings::xdp_do_redirect(dev, frame, program) == 0 {
                        return Outcome::Consumed(Verdict::Redirected);
                    }
                }
                bindings::xdp_action_XDP_ABORTED => {}
                _ => bindings::bpf_warn_invalid_xdp_action(dev, program, action),
            }
            bindings::trace_xdp_exception(dev, program, action);
        }
        Outcome::NotConsumed(Verdict::Failed)
    }

    /// # Safety
    ///
    /// `frame` must be valid and bound to the pool of the poll that is running.
    unsafe fn pass(frame: *mut bindings::xdp_buff) -> Outcome<'a> {
        // SAFETY: Guaranteed by the caller.
        let Some(skb) = NonNull::new(unsafe { bindings::xdp_build_skb_from_buff(frame) }) else {
            return Outcome::NotConsumed(Verdict::NoMemory);
        };
        // SAFETY: The buffer is new, and its Ethernet header has been pulled.
        let skb = unsafe { SkBuff::from_raw(skb) };
        Outcome::Consumed(Verdict::Pass(Received(skb, PhantomData)))
    }

    /// Posts `frame` to the channel's own ring, and returns whether the ring took its pages.
    ///
    /// # Safety
    ///
    /// `frame` must be valid and bound to this poll's pool.
    unsafe fn xdp_tx(&mut self, frame: *mut bindings::xdp_buff) -> bool {
        // SAFETY: Guaranteed by the caller.
        let Some(frame) = NonNull::new(unsafe { bindings::xdp_convert_buff_to_frame(frame) })
        else {
            return false;
        };
        // SAFETY: The frame takes over the pages, and gives them back below if it is refused.
        let frame = unsafe { xdp::Frame::from_raw(frame) };
        let refused = self.with_producer(|producer| producer.post_frame(frame));
        self.needs_doorbell = true;
        refused.map(xdp::Frame::into_raw).is_none()
    }

    fn with_producer<R>(
        &self,
        f: impl FnOnce(&mut tx::Producer<'_, dyn tx::Transmitter>) -> R,
    ) -> R {
        // SAFETY: Bottom halves are off in a poll. A channel is only polled while it is installed,
        // and its queue's lock protects the transmitter.
        unsafe {
            tx::with_lock(self.ring.queue(), || {
                f(&mut tx::Producer::new(self.ring, self.transmitter))
            })
        }
    }

    /// Hands a packet to the stack.
    pub fn receive(&mut self, packet: Received<'_>) {
        if self.budget > 0 {
            // SAFETY: This is the instance's poll, and the buffer is given up.
            unsafe { bindings::napi_gro_receive(self.napi.as_raw(), packet.0.into_raw()) };
        }
    }

    /// Sends on what the XDP program has queued during this poll.
    pub(super) fn flush(&mut self) {
        if self.needs_doorbell {
            self.with_producer(|producer| producer.ring_doorbell());
        }
        if self.needs_redirect_flush {
            // SAFETY: This is the poll that redirected.
            unsafe { bindings::xdp_do_flush() };
        }
    }
}

/// A verdict, and whether the frame's pages went with it.
enum Outcome<'a> {
    Consumed(Verdict<'a>),
    NotConsumed(Verdict<'a>),
}

impl<'a> Outcome<'a> {
    fn finish(self, frame: xdp::Buff) -> Verdict<'a> {
        match self {
            Self::Consumed(verdict) => {
                frame.forget();
                verdict
            }
            Self::NotConsumed(verdict) => verdict,
        }
    }
}
