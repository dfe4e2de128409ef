// SPDX-License-Identifier: GPL-2.0

//! Dynamic interrupt moderation.
//!
//! C header: `include/linux/dim.h`
//!
//! # Examples
//!
//! ```
//! use kernel::sync::Arc;
//! use kext::{
//!     binding::Binding,
//!     net::dim::{Dim, Moderator},
//!     pci::Bar,
//! };
//!
//! const MODERATION: usize = 0x50;
//!
//! struct Registers(Bar);
//!
//! impl Moderator for Registers {
//!     fn moderate(&self, usecs: u16, frames: u16) {
//!         self.0.write32(MODERATION, u32::from(frames) << 16 | u32::from(usecs));
//!     }
//! }
//!
//! fn set_up(binding: &Arc<Binding>, bar: Bar) -> Result<Dim<Registers>> {
//!     Dim::new(binding, Registers(bar))
//! }
//!
//! /// Called from `napi::Handler::rearm`.
//! fn end_poll(dim: &mut Dim<Registers>, total_packets: u64, total_bytes: u64) {
//!     dim.sample(total_packets, total_bytes);
//! }
//! ```

use crate::{
    binding::{Binding, Registered},
    bindings,
};
use kernel::{prelude::*, sync::Arc, types::Opaque};

/// What applies the moderation that the algorithm picks.
pub trait Moderator: Send + Sync + 'static {
    /// Has the hardware hold an interrupt back for up to `usecs`, or `frames`. May sleep.
    fn moderate(&self, usecs: u16, frames: u16);
}

/// # Invariants
///
/// `raw` is initialised, and its work item runs [`Dim::work`].
#[repr(C)]
#[pin_data]
struct State<M> {
    #[pin]
    raw: Opaque<bindings::dim>,
    moderator: M,
}

// SAFETY: The C structure is not tied to a thread, and `M` is `Send`.
unsafe impl<M: Moderator> Send for State<M> {}
// SAFETY: The one `Dim` and the work item take turns with the C structure, and `M` is `Sync`.
unsafe impl<M: Moderator> Sync for State<M> {}

/// Keeps the state for as long as its work item can run.
struct Enabled<M: Moderator>(Arc<State<M>>);

impl<M: Moderator> Drop for Enabled<M> {
    fn drop(&mut self) {
        // SAFETY: The work item is initialised.
        unsafe { bindings::disable_work_sync((&raw mut (*self.0.raw.get()).work).cast()) };
    }
}

/// Tunes the moderation of a receive queue to its traffic, until unbind. Dropping it may sleep.
pub struct Dim<M: Moderator> {
    _enabled: Registered,
    state: Arc<State<M>>,
    interrupts: u16,
}

impl<M: Moderator> Dim<M> {
    /// Starts with no measurements.
    pub fn new(binding: &Arc<Binding>, moderator: M) -> Result<Self> {
        let init = pin_init!(State {
            raw <- Opaque::ffi_init(|raw: *mut bindings::dim| {
                // SAFETY: `raw` is valid for writes and pinned.
                unsafe {
                    raw.write_bytes(0, 1);
                    bindings::dim_init_work(raw, Some(Self::work));
                }
            }),
            moderator,
        });
        let state = Arc::pin_init(init, GFP_KERNEL)?;
        Ok(Self {
            _enabled: binding.register(|_| Ok(Enabled(state.clone())))?,
            state,
            interrupts: 0,
        })
    }

    /// Takes the queue's running totals, once for each interrupt.
    pub fn sample(&mut self, packets: u64, bytes: u64) {
        self.interrupts = self.interrupts.wrapping_add(1);
        let mut sample: bindings::dim_sample = pin_init::zeroed();
        // SAFETY: Both structures are valid, and `&mut self` keeps samples apart.
        unsafe {
            bindings::dim_update_sample(self.interrupts, packets, bytes, &mut sample);
            bindings::net_dim(self.state.raw.get(), &sample);
        }
    }

    /// # Safety
    ///
    /// Only for the work item of a `State<M>`.
    unsafe extern "C" fn work(work: *mut bindings::work_struct) {
        // SAFETY: The item lies in the `struct dim` that starts a `State<M>`, which `Enabled` keeps
        // until this is over. The algorithm leaves the structure alone until its state is set back.
        unsafe {
            let raw = kernel::container_of!(work, bindings::dim, work);
            let profile =
                bindings::net_dim_get_rx_moderation((*raw).mode, (*raw).profile_ix.into());
            (*raw.cast::<State<M>>())
                .moderator
                .moderate(profile.usec, profile.pkts);
            (&raw mut (*raw).state).write_volatile(bindings::dim_state_DIM_START_MEASURE as u8);
        }
    }
}
