// SPDX-License-Identifier: GPL-2.0

//! NAPI: polling a channel.
//!
//! C header: `include/linux/netdevice.h`
//!
//! # Examples
//!
//! ```
//! use kernel::dma::DmaAddress;
//! use kext::net::{
//!     napi::{Handler, Poll, Verdict},
//!     xdp::Metadata,
//! };
//!
//! /// The driver's view of its hardware's rings.
//! trait Rings: Send + 'static {
//!     /// Takes the completions of up to `max` sent packets, and counts them.
//!     fn take_sent(&mut self, max: u32) -> u32;
//!     /// Takes the completion of a buffer that holds a whole frame, and gives its length.
//!     fn take_received(&mut self) -> Option<u32>;
//!     fn post_buffer(&mut self, address: DmaAddress);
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
//!             let Some(len) = self.0.take_received() else { break };
//!             frames += 1;
//!             let Ok(()) = poll.take_buffer(len) else { break };
//!             if let Some((_, Verdict::Pass(packet))) = poll.finish_frame(Metadata::default()) {
//!                 poll.receive(packet);
//!             }
//!         }
//!         // A later poll makes up for what fails now.
//!         let _ = poll.buffers().and_then(|mut it| it.refill(|to| self.0.post_buffer(to)));
//!         frames
//!     }
//!
//!     fn rearm(&mut self) {
//!         self.0.unmask_interrupt();
//!     }
//! }
//! ```

use super::{
    rx,
    skb::{Received, SkBuff},
    tx, xdp, xsk, Device, Features,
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

// SAFETY: Scheduling is safe from anywhere, and everything else happens under the instance lock or
// in a poll.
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
    /// It must have been added to a device whose lock is held, and be disabled.
    pub(super) unsafe fn delete(&self) {
        // SAFETY: Guaranteed by the caller.
        let now = unsafe {
            bindings::__netif_napi_del_locked(self.as_raw());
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
    #[inline]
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
    pub(super) queue: &'a mut rx::Queue,
    pub(super) features: Features,
    pub(super) stamps_frames: bool,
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

    /// The interface's features, as they were when the poll began.
    pub fn features(&self) -> Features {
        self.features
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
    /// before the oldest that is stamped or is not the stack's.
    pub fn reapable(&self) -> u32 {
        // SAFETY: By the type invariant.
        unsafe { self.ring.reapable(self.budget) }
    }

    /// Reports when a packet that [is stamped](tx::Packet::is_stamped) left. `age` is the number of
    /// older ones that are not reaped yet.
    pub fn stamp_sent(&mut self, age: u32, nanoseconds: u64) {
        // SAFETY: By the type invariant.
        unsafe { self.ring.stamp(age, nanoseconds, self.budget) };
    }

    /// Frees the oldest `count` packets of the transmit ring, which the hardware has finished with.
    ///
    /// Returns whether that woke the queue. Fails if fewer are [reapable](Poll::reapable).
    pub fn reap_sent(&mut self, count: u32) -> Result<bool> {
        // SAFETY: By the type invariant.
        let (woke, of_socket) = unsafe { self.ring.reap(count, self.budget) }?;
        if let Some((socket, _)) = self.queue.socket().filter(|_| of_socket > 0) {
            socket.complete(of_socket);
        }
        Ok(woke)
    }

    /// Netpoll, which gives no budget, may have interrupted a user of the pools.
    fn queue(&mut self) -> Result<&mut rx::Queue> {
        (self.budget > 0).then_some(&mut *self.queue).ok_or(EAGAIN)
    }

    /// The buffers of the receive rings, for refilling those.
    #[inline]
    pub fn buffers(&mut self) -> Result<rx::Buffers<'_>> {
        // SAFETY: This is the poll that the pools are linked to, and it has a budget.
        Ok(unsafe { rx::Buffers::new(self.queue()?, bindings::NET_GFP_NAPI) })
    }

    /// Whether the rings lack enough for a refill to be worth its doorbell. That is so long before
    /// one [is starved](Poll::is_starved).
    #[inline]
    pub fn needs_refill(&self) -> bool {
        self.queue.needs_refill()
    }

    /// Whether a ring is too empty for some frames, so that no interrupt can be counted on.
    #[inline]
    pub fn is_starved(&self) -> bool {
        self.queue.is_starved()
    }

    /// Starts or continues a frame with the `len` bytes that the device wrote to the oldest buffer.
    /// A length that cannot be, such as zero, makes the frame bad.
    ///
    /// Fails, and drops the frame, if no buffer is posted.
    #[inline]
    pub fn take_buffer(&mut self, len: u32) -> Result {
        // SAFETY: This is the queue's poll, and it has a budget.
        unsafe { self.queue()?.take_buffer(len) }
    }

    /// The same for the next `len` bytes of the payload buffers.
    #[inline]
    pub fn take_payload(&mut self, len: u32) -> Result {
        let runs_xdp = self.runs_xdp();
        // SAFETY: This is the queue's poll, and it has a budget.
        unsafe { self.queue()?.take_payload(len, runs_xdp) }
    }

    /// Ends the frame, runs the XDP program on it if there is one, and carries out its action.
    /// Gives the frame's length too, or nothing if it was bad.
    #[inline]
    pub fn finish_frame(&mut self, mut metadata: xdp::Metadata) -> Option<(u32, Verdict<'a>)> {
        let frame = self.queue().ok()?.finish_frame()?;
        let hashes = self.features.contains(Features::RX_HASH);
        metadata.hash = metadata.hash.filter(|_| hashes);
        metadata.timestamp = metadata.timestamp.filter(|_| self.stamps_frames);
        // SAFETY: The frame is this poll's, and is ours until one of these calls takes it.
        unsafe {
            let size = bindings::xdp_get_buff_len(frame);
            let outcome = match self.program {
                Some(program) => self.run(program, frame, &metadata),
                None => self.pass(frame, &metadata),
            };
            Some((
                size,
                outcome.unwrap_or_else(|verdict| {
                    bindings::xdp_return_buff(frame);
                    verdict
                }),
            ))
        }
    }

    /// # Safety
    ///
    /// `frame` must be a whole one from this poll's queue.
    unsafe fn run(
        &mut self,
        program: &xdp::Program,
        frame: *mut bindings::xdp_buff,
        metadata: &xdp::Metadata,
    ) -> Outcome<'a> {
        // SAFETY: The frame is valid.
        if !program.handles_fragments() && unsafe { bindings::xdp_buff_has_frags(frame) } {
            return Err(Verdict::Failed);
        }
        let (dev, program) = (self.dev.as_raw(), program.as_raw());
        // SAFETY: The arguments are valid, the frame has room for its metadata, and this is the
        // poll of the queue that it came in on, which is what each of these calls asks.
        unsafe {
            xdp::Metadata::of(frame).write(*metadata);
            let action = bindings::bpf_prog_run_xdp(program, frame);
            match action {
                bindings::xdp_action_XDP_PASS => return self.pass(frame, metadata),
                bindings::xdp_action_XDP_DROP => return Err(Verdict::Dropped),
                bindings::xdp_action_XDP_TX => {
                    if let Some(verdict) = self.xdp_tx(frame) {
                        if let Verdict::Failed = verdict {
                            bindings::trace_xdp_exception(dev, program, action);
                        }
                        return Ok(verdict);
                    }
                }
                bindings::xdp_action_XDP_REDIRECT => {
                    // A broadcast that fails may have queued some copies, which need the flush.
                    self.needs_redirect_flush = true;
                    if bindings::xdp_do_redirect(dev, frame, program) == 0 {
                        return Ok(Verdict::Redirected);
                    }
                }
                bindings::xdp_action_XDP_ABORTED => {}
                _ => bindings::bpf_warn_invalid_xdp_action(dev, program, action),
            }
            bindings::trace_xdp_exception(dev, program, action);
        }
        Err(Verdict::Failed)
    }

    /// # Safety
    ///
    /// `frame` must be a whole one from this poll's queue.
    #[inline]
    unsafe fn pass(
        &mut self,
        frame: *mut bindings::xdp_buff,
        metadata: &xdp::Metadata,
    ) -> Outcome<'a> {
        // SAFETY: Guaranteed by the caller.
        let skb = unsafe {
            match self.queue.socket() {
                Some(_) => xsk::copy_to_skb(self.napi.as_raw(), frame),
                None => bindings::xdp_build_skb_from_buff(frame),
            }
        };
        // SAFETY: The buffer is new, and its Ethernet header has been pulled.
        let skb = unsafe { SkBuff::from_raw(NonNull::new(skb).ok_or(Verdict::NoMemory)?) };
        let mut packet = Received(skb, PhantomData);
        packet.set_metadata(metadata);
        Ok(Verdict::Pass(packet))
    }

    /// Posts `frame` to the channel's own ring. Gives nothing if the frame is still the caller's.
    ///
    /// # Safety
    ///
    /// `frame` must be a whole one from this poll's queue.
    unsafe fn xdp_tx(&mut self, frame: *mut bindings::xdp_buff) -> Option<Verdict<'a>> {
        // SAFETY: Guaranteed by the caller. The result takes over the buffers, or is a copy of
        // them.
        let frame = unsafe {
            xdp::Frame::from_raw(NonNull::new(bindings::xdp_convert_buff_to_frame(frame))?)
        };
        self.needs_doorbell = true;
        Some(
            match self.with_producer(|producer, _| producer.post_frame(frame)) {
                None => Verdict::Transmitted,
                Some(_refused) => Verdict::Failed,
            },
        )
    }

    fn with_producer<R>(
        &mut self,
        f: impl FnOnce(&mut tx::Producer<'_, dyn tx::Transmitter>, &mut rx::Queue) -> R,
    ) -> R {
        // SAFETY: Bottom halves are off in a poll. A channel is only polled while it is installed,
        // and its queue's lock protects the transmitter.
        unsafe {
            tx::with_lock(self.ring.queue(), || {
                f(
                    &mut tx::Producer::new(self.ring, self.transmitter),
                    self.queue,
                )
            })
        }
    }

    /// Hands a packet to the stack.
    #[inline]
    pub fn receive(&mut self, mut packet: Received<'_>) {
        if self.budget > 0 {
            packet.trim_padding();
            // SAFETY: This is the instance's poll, and the buffer is given up.
            unsafe { bindings::napi_gro_receive(self.napi.as_raw(), packet.0.into_raw()) };
        }
    }

    /// Sends what an AF_XDP socket has, and what the XDP program has queued during this poll.
    #[inline]
    pub(super) fn flush(&mut self) {
        let needs_doorbell = self.needs_doorbell;
        if needs_doorbell || self.queue().is_ok_and(|queue| queue.socket().is_some()) {
            self.with_producer(|producer, queue| {
                if queue
                    .socket()
                    .is_some_and(|(socket, _)| socket.send(producer))
                    || needs_doorbell
                {
                    producer.ring_doorbell();
                }
            });
        }
        if self.needs_redirect_flush {
            // SAFETY: This is the poll that redirected.
            unsafe { bindings::xdp_do_flush() };
        }
    }
}

/// A verdict, which is an error if the frame's buffers did not go with it.
type Outcome<'a> = Result<Verdict<'a>, Verdict<'a>>;
