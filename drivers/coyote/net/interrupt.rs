// SPDX-License-Identifier: GPL-2.0

//! The interrupt of vFPGA 0. It lasts from probe to remove, the only times at which MSI-X may be
//! set up and taken down, and serves whichever channel runs.

use kernel::{
    prelude::*,
    str::CString,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};
use kext::{
    binding::{Binding, Registered},
    irq,
    net::napi::Trigger,
};

#[derive(Clone)]
struct Route(Arc<SpinLockIrq<Option<Trigger>>>);

impl irq::Handler for Route {
    /// The vFPGA raises no other until the poll has acknowledged this one.
    fn interrupt(&self) {
        if let Some(trigger) = &*self.0.lock() {
            trigger.schedule();
        }
    }
}

pub(super) struct Interrupt {
    pub(super) number: u32,
    route: Route,
    _registered: Registered,
}

impl Interrupt {
    pub(super) fn request(binding: &Arc<Binding>) -> Result<Self> {
        let route = Route(Arc::pin_init(new_spinlock_irq!(None), GFP_KERNEL)?);
        let mut number = 0;
        let registered = irq::request_msix(binding, 1, 1, |_, irq| {
            number = irq;
            Ok(irq::Request {
                name: CString::try_from_fmt(fmt!("scenic_coyote-{}", binding.device().name()))?,
                cpu: irq::spread(binding, 0)?,
                handler: route.clone(),
            })
        })?;
        Ok(Self {
            number,
            route,
            _registered: registered,
        })
    }

    pub(super) fn route_to(&self, trigger: Trigger) {
        // Dropped after the lock.
        let _previous = self.route.0.lock().replace(trigger);
    }
}
