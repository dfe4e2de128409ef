// SPDX-License-Identifier: GPL-2.0

//! The part of the card's translation table (§2.3) that processes may fill.
//!
//! Every ring and region takes its pages from that one table, and a process may register the same
//! memory again and again. Without a limit it could leave no room for the Ethernet rings.

use kernel::{
    prelude::*,
    sync::{new_spinlock, Arc, SpinLock},
};
use scenic_abi::registers::Capabilities;

/// One in so many entries is kept for the kernel's own rings and regions.
const KEPT_ONE_IN: u32 = 8;

#[pin_data]
pub(crate) struct Quota {
    #[pin]
    free: SpinLock<usize>,
}

impl Quota {
    pub(super) fn new(caps: &Capabilities) -> Result<Arc<Self>> {
        let table = caps.translation_pages;
        let free = usize::try_from(table - table / KEPT_ONE_IN)?;
        Arc::pin_init(pin_init!(Self { free <- new_spinlock!(free) }), GFP_KERNEL)
    }

    /// Takes room for `pages` pages, or fails with `ENOMEM`. Only for process context.
    pub(crate) fn charge(self: &Arc<Self>, pages: usize) -> Result<Charge> {
        let mut free = self.free.lock();
        *free = free.checked_sub(pages).ok_or(ENOMEM)?;
        Ok(Charge {
            quota: self.clone(),
            pages,
        })
    }
}

/// Room that is taken until this is dropped.
pub(crate) struct Charge {
    quota: Arc<Quota>,
    pages: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        *self.quota.free.lock() += self.pages;
    }
}
