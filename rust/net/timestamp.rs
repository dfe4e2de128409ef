// SPDX-License-Identifier: GPL-2.0

//! Which hardware time stamps the user has asked for.
//!
//! The hardware is taken to stamp every frame that it receives, and any that it is asked to send.
//! So a driver only names its [clock](super::Config::clock), and passes the stamps on.
//!
//! C header: `include/linux/net_tstamp.h`

use super::{Driver, Interface};
use crate::{bindings, error::EOPNOTSUPP};
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::atomic::{AtomicFlag, Relaxed},
};

const TX_OFF: c_int = bindings::hwtstamp_tx_types_HWTSTAMP_TX_OFF as c_int;
const TX_ON: c_int = bindings::hwtstamp_tx_types_HWTSTAMP_TX_ON as c_int;
const RX_NONE: c_int = bindings::hwtstamp_rx_filters_HWTSTAMP_FILTER_NONE as c_int;
const RX_ALL: c_int = bindings::hwtstamp_rx_filters_HWTSTAMP_FILTER_ALL as c_int;

pub(super) struct Settings {
    /// The index of the PTP clock.
    pub(super) clock: Option<c_int>,
    sends: AtomicFlag,
    receives: AtomicFlag,
}

impl Settings {
    pub(super) fn new(clock: Option<c_int>) -> Self {
        Self {
            clock,
            sends: AtomicFlag::new(false),
            receives: AtomicFlag::new(false),
        }
    }

    #[inline]
    pub(super) fn stamps_sends(&self) -> bool {
        self.sends.load(Relaxed)
    }

    #[inline]
    pub(super) fn stamps_receives(&self) -> bool {
        self.receives.load(Relaxed)
    }
}

/// The C callbacks for `T`'s time stamps, under the [contract](super::driver::Callbacks).
pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: Driver> Callbacks<T> {
    /// # Safety
    ///
    /// Only for `get_ts_info`.
    pub(super) unsafe extern "C" fn info(
        dev: *mut bindings::net_device,
        out: *mut bindings::kernel_ethtool_ts_info,
    ) -> c_int {
        // SAFETY: By the contract.
        let (status, dev, out) = unsafe {
            let status = bindings::ethtool_op_get_ts_info(dev, out);
            (status, Interface::<T>::from_raw(dev), &mut *out)
        };
        if let Some(index) = dev.private().timestamps.clock {
            out.so_timestamping |= bindings::NET_HARDWARE_TIMESTAMPING;
            out.phc_index = index;
            out.tx_types = (1 << TX_OFF) | (1 << TX_ON);
            out.rx_filters = (1 << RX_NONE) | (1 << RX_ALL);
        }
        status
    }

    /// # Safety
    ///
    /// Only for `ndo_hwtstamp_get`.
    pub(super) unsafe extern "C" fn get(
        dev: *mut bindings::net_device,
        out: *mut bindings::kernel_hwtstamp_config,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (Interface::<T>::from_raw(dev), &mut *out) };
        let settings = &dev.private().timestamps;
        if settings.clock.is_none() {
            return EOPNOTSUPP.to_errno();
        }
        out.tx_type = if settings.stamps_sends() {
            TX_ON
        } else {
            TX_OFF
        };
        out.rx_filter = if settings.stamps_receives() {
            RX_ALL
        } else {
            RX_NONE
        };
        0
    }

    /// # Safety
    ///
    /// Only for `ndo_hwtstamp_set`.
    pub(super) unsafe extern "C" fn set(
        raw: *mut bindings::net_device,
        config: *mut bindings::kernel_hwtstamp_config,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, wanted) = unsafe { (Interface::<T>::from_raw(raw), &*config) };
        let settings = &dev.private().timestamps;
        let (error, reason) = match (settings.clock, wanted.tx_type) {
            (None, _) => (EOPNOTSUPP, c"the hardware has no clock"),
            (_, TX_OFF | TX_ON) => {
                settings.sends.store(wanted.tx_type == TX_ON, Relaxed);
                settings
                    .receives
                    .store(wanted.rx_filter != RX_NONE, Relaxed);
                // SAFETY: The request takes the answer.
                return unsafe { Self::get(raw, config) };
            }
            _ => (ERANGE, c"the hardware writes no time stamp into a frame"),
        };
        // SAFETY: By the contract.
        unsafe {
            super::Refusal::report_errno(Err(super::Refusal::new(error, reason)), dev, extack)
        }
    }
}
