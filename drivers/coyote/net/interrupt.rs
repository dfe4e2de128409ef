// SPDX-License-Identifier: GPL-2.0

//! The interrupt of vFPGA 0. It lasts from probe to remove, the only times at which MSI-X may be
//! set up and taken down, and serves whichever channel runs.

use kernel::{prelude::*, str::CString, sync::Arc};
use kext::{
    binding::{Binding, Registered},
    irq,
    net::napi::Route,
};

pub(super) struct Interrupt {
    pub(super) number: u32,
    /// The vFPGA raises no other interrupt until the poll has acknowledged the last.
    pub(super) route: Route,
    _registered: Registered,
}

impl Interrupt {
    pub(super) fn request(binding: &Arc<Binding>) -> Result<Self> {
        let route = Route::new()?;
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
}
