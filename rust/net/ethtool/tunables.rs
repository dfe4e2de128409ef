// SPDX-License-Identifier: GPL-2.0

//! `ethtool --get-tunable` and `--set-tunable`.

use super::Ops;
use crate::{
    bindings,
    error::EOPNOTSUPP,
    net::{Driver, OpsLocked, Refusal},
};
use core::num::NonZeroU16;
use kernel::{error::from_result, prelude::*};

const PFC_PREVENTION: u32 = bindings::tunable_id_ETHTOOL_PFC_PREVENTION_TOUT;
const AUTO: u16 = bindings::PFC_STORM_PREVENTION_AUTO as u16;

/// How long a pause may last before the device takes it for a storm, and ends it.
#[derive(Clone, Copy)]
pub enum StormTimeout {
    /// For ever.
    Off,
    /// As long as the driver thinks best.
    Auto,
    /// So many milliseconds.
    Millis(NonZeroU16),
}

/// A driver with a watchdog for pause storms: `pfc-prevention-tout`.
pub trait Tunables: Driver {
    /// The timeout in force, in milliseconds, or zero if there is none.
    fn storm_timeout(&self) -> Result<u16>;

    /// Changes the timeout.
    fn set_storm_timeout(
        &self,
        dev: &OpsLocked<Self>,
        timeout: StormTimeout,
    ) -> Result<(), Refusal>;
}

impl<T: Tunables> Ops<T> {
    /// Adds the operations of [`Tunables`].
    pub const fn with_tunables(mut self) -> Self {
        self.0.get_tunable = Some(Self::get_tunable);
        self.0.set_tunable = Some(Self::set_tunable);
        self
    }

    /// # Safety
    ///
    /// Only for `get_tunable`.
    unsafe extern "C" fn get_tunable(
        dev: *mut bindings::net_device,
        tunable: *const bindings::ethtool_tunable,
        out: *mut c_void,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, id) = unsafe { (OpsLocked::<T>::from_raw(dev), (*tunable).id) };
        if id != PFC_PREVENTION {
            return dev
                .refuse(EOPNOTSUPP, fmt!("tunable id {id} is not supported"))
                .to_errno();
        }
        from_result(|| {
            let timeout = dev.driver().storm_timeout()?;
            // SAFETY: `ethtool_tunable_valid` has checked that this tunable's buffer is a `u16`.
            unsafe { out.cast::<u16>().write(timeout) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only for `set_tunable`.
    unsafe extern "C" fn set_tunable(
        dev: *mut bindings::net_device,
        tunable: *const bindings::ethtool_tunable,
        value: *const c_void,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, id) = unsafe { (OpsLocked::<T>::from_raw(dev), (*tunable).id) };
        if id != PFC_PREVENTION {
            return dev
                .refuse(EOPNOTSUPP, fmt!("tunable id {id} is not supported"))
                .to_errno();
        }
        // SAFETY: `ethtool_tunable_valid` has checked that this tunable's buffer is a `u16`.
        let timeout = match unsafe { value.cast::<u16>().read() } {
            AUTO => StormTimeout::Auto,
            millis => NonZeroU16::new(millis).map_or(StormTimeout::Off, StormTimeout::Millis),
        };
        Refusal::log_errno(dev.driver().set_storm_timeout(dev, timeout), dev)
    }
}
