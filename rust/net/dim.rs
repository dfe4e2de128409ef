// SPDX-License-Identifier: GPL-2.0

//! Dynamic interrupt moderation.
//!
//! C header: `include/linux/dim.h`

use crate::bindings;
use kernel::{prelude::*, types::Opaque};

/// What applies the moderation that the algorithm picks.
pub trait Moderator: Send + Sync + 'static {
    /// Has the hardware hold an interrupt back for up to `usecs`, or `frames`. May sleep.
    fn moderate(&self, usecs: u16, frames: u16);
}

/// # Invariants
///
/// `raw` is initialised, and its work item runs [`Dim::work`].
#[repr(C)]
#[pin_data(PinnedDrop)]
struct State<M> {
    #[pin]
    raw: Opaque<bindings::dim>,
    moderator: M,
}

#[pinned_drop]
impl<M> PinnedDrop for State<M> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The work item is initialised, and nothing can queue it any more.
        unsafe { bindings::cancel_work_sync(&raw mut (*self.raw.get()).work) };
    }
}

/// Tunes the moderation of a receive queue to its traffic. Dropping it may sleep.
pub struct Dim<M: Moderator> {
    state: Pin<KBox<State<M>>>,
    interrupts: u16,
}

// SAFETY: The C structure is not tied to a thread, and `M` is `Send`.
unsafe impl<M: Moderator> Send for Dim<M> {}

impl<M: Moderator> Dim<M> {
    /// Starts with no measurements.
    pub fn new(moderator: M) -> Result<Self> {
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
        Ok(Self {
            state: KBox::pin_init(init, GFP_KERNEL)?,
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
        // SAFETY: The item lies in the `struct dim` that starts a `State<M>`, whose drop waits for
        // this. The algorithm leaves the structure alone until its state is set back.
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
