// SPDX-License-Identifier: GPL-2.0

//! The number and size of the queues, and their interrupt moderation: `ethtool -L`, `-G` and `-C`.

use super::Ops;
use crate::{
    bindings,
    error::EOPNOTSUPP,
    net::{Driver, Locked, OpsLocked, Refusal},
};
use kernel::prelude::*;

/// The entries in each ring of a channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rings {
    /// In the receive ring.
    pub rx: u32,
    /// In the transmit ring.
    pub tx: u32,
}

/// What the user has asked of the splitting of headers from payload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HeaderSplit {
    /// Whether to split. `None` leaves that to the driver.
    pub enabled: Option<bool>,
    /// A frame is split only if it is longer than this.
    pub threshold: u32,
}

impl HeaderSplit {
    fn from_raw(mode: u8, threshold: u32) -> Self {
        let enabled = match mode {
            SPLIT_ENABLED => Some(true),
            SPLIT_DISABLED => Some(false),
            _ => None,
        };
        Self { enabled, threshold }
    }
}

const SPLIT_ENABLED: u8 = bindings::ethtool_tcp_data_split_ETHTOOL_TCP_DATA_SPLIT_ENABLED as u8;
const SPLIT_DISABLED: u8 = bindings::ethtool_tcp_data_split_ETHTOOL_TCP_DATA_SPLIT_DISABLED as u8;

/// How long an interrupt is held back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Delay {
    /// From the first completion, in microseconds.
    pub usecs: u32,
    /// The completions that end the wait early.
    pub frames: u32,
}

/// The interrupt moderation of every channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Coalescing {
    /// For frames received.
    pub rx: Delay,
    /// For frames sent.
    pub tx: Delay,
    /// Whether `rx` gives way to [dynamic moderation](crate::net::dim).
    pub adaptive_rx: bool,
}

/// A driver whose queues can be configured.
pub trait Queues: Driver {
    /// Changes to `count` channels, which is within the registered range.
    fn set_channels(&self, dev: &Locked<Self>, count: u32) -> Result<(), Refusal>;

    /// The largest rings.
    fn max_rings(&self) -> Rings;

    /// The present rings.
    fn rings(&self) -> Rings;

    /// Changes to `rings`, which differ from the present ones and are no larger than the largest.
    fn set_rings(&self, dev: &Locked<Self>, rings: Rings) -> Result<(), Refusal>;

    /// Whether it splits headers from payload now. For a driver with [`Driver::header_split`].
    fn splits_headers(&self) -> bool {
        false
    }

    /// Changes which frames such a driver splits.
    fn set_header_split(&self, _split: HeaderSplit) -> Result {
        Err(EOPNOTSUPP)
    }

    /// The present moderation.
    fn coalescing(&self) -> Coalescing;

    /// Changes the moderation.
    fn set_coalescing(&self, dev: &OpsLocked<Self>, coalescing: Coalescing) -> Result<(), Refusal>;
}

impl<T: Queues> Ops<T> {
    /// Adds the operations of [`Queues`].
    pub const fn with_queues(mut self) -> Self {
        // Changing the number of transmit queues needs the RTNL.
        self.0.op_needs_rtnl |= bindings::NET_ETHTOOL_RESIZING_OPS;
        self.0.get_channels = Some(Self::get_channels);
        self.0.set_channels = Some(Self::set_channels);
        self.0.get_rx_ring_count = Some(Self::get_rx_ring_count);
        self.0.get_ringparam = Some(Self::get_ringparam);
        self.0.set_ringparam = Some(Self::set_ringparam);
        self.0.supported_coalesce_params = bindings::NET_COALESCE_PARAMS;
        self.0.get_coalesce = Some(Self::get_coalesce);
        self.0.set_coalesce = Some(Self::set_coalesce);
        self
    }

    /// # Safety
    ///
    /// Only for `get_channels`.
    unsafe extern "C" fn get_channels(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_channels,
    ) {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *out) };
        out.max_combined = dev.max_queues();
        out.combined_count = dev.queues();
    }

    /// # Safety
    ///
    /// Only for `set_channels`.
    unsafe extern "C" fn set_channels(
        dev: *mut bindings::net_device,
        wanted: *mut bindings::ethtool_channels,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, wanted) = unsafe { (Locked::<T>::from_raw(dev), &*wanted) };
        Refusal::log_errno(dev.driver().set_channels(dev, wanted.combined_count), dev)
    }

    /// # Safety
    ///
    /// Only for `get_rx_ring_count`.
    unsafe extern "C" fn get_rx_ring_count(dev: *mut bindings::net_device) -> u32 {
        // SAFETY: By the contract.
        unsafe { OpsLocked::<T>::from_raw(dev) }.queues()
    }

    /// # Safety
    ///
    /// Only for `get_ringparam`.
    unsafe extern "C" fn get_ringparam(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_ringparam,
        extended: *mut bindings::kernel_ethtool_ringparam,
        _extack: *mut bindings::netlink_ext_ack,
    ) {
        // SAFETY: By the contract.
        let (driver, out) = unsafe { (OpsLocked::<T>::from_raw(dev).driver(), &mut *out) };
        let (max, now) = (driver.max_rings(), driver.rings());
        (out.rx_max_pending, out.tx_max_pending) = (max.rx, max.tx);
        (out.rx_pending, out.tx_pending) = (now.rx, now.tx);
        if let Some(most) = driver.header_split() {
            // SAFETY: By the contract.
            let extended = unsafe { &mut *extended };
            extended.hds_thresh_max = most;
            extended.tcp_data_split = match driver.splits_headers() {
                true => SPLIT_ENABLED,
                false => SPLIT_DISABLED,
            };
        }
    }

    /// # Safety
    ///
    /// Only for `set_ringparam`.
    unsafe extern "C" fn set_ringparam(
        dev: *mut bindings::net_device,
        wanted: *mut bindings::ethtool_ringparam,
        extended: *mut bindings::kernel_ethtool_ringparam,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: By the contract.
        let (old, dev, wanted, extended) = unsafe {
            (
                &*(*dev).cfg,
                Locked::<T>::from_raw(dev),
                &*wanted,
                &*extended,
            )
        };
        let (driver, rings) = (
            dev.driver(),
            Rings {
                rx: wanted.rx_pending,
                tx: wanted.tx_pending,
            },
        );
        let old = HeaderSplit::from_raw(old.hds_config, old.hds_thresh);
        let new = HeaderSplit::from_raw(extended.tcp_data_split, extended.hds_thresh);
        let set_split = |split| match old == new {
            true => Ok(()),
            false => driver.set_header_split(split),
        };
        let outcome = set_split(new).map_err(Refusal::from).and_then(|()| {
            match rings == driver.rings() {
                true => Ok(()),
                // If going back fails too, the hardware is about to be reset.
                false => driver
                    .set_rings(dev, rings)
                    .inspect_err(|_| _ = set_split(old)),
            }
        });
        // SAFETY: By the contract.
        unsafe { Refusal::report_errno(outcome, dev, extack) }
    }

    /// # Safety
    ///
    /// Only for `get_coalesce`.
    unsafe extern "C" fn get_coalesce(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_coalesce,
        _extended: *mut bindings::kernel_ethtool_coalesce,
        _extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *out) };
        let now = dev.driver().coalescing();
        (out.rx_coalesce_usecs, out.rx_max_coalesced_frames) = (now.rx.usecs, now.rx.frames);
        (out.tx_coalesce_usecs, out.tx_max_coalesced_frames) = (now.tx.usecs, now.tx.frames);
        out.use_adaptive_rx_coalesce = now.adaptive_rx.into();
        0
    }

    /// # Safety
    ///
    /// Only for `set_coalesce`.
    unsafe extern "C" fn set_coalesce(
        dev: *mut bindings::net_device,
        wanted: *mut bindings::ethtool_coalesce,
        _extended: *mut bindings::kernel_ethtool_coalesce,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, wanted) = unsafe { (OpsLocked::<T>::from_raw(dev), &*wanted) };
        let coalescing = Coalescing {
            rx: Delay {
                usecs: wanted.rx_coalesce_usecs,
                frames: wanted.rx_max_coalesced_frames,
            },
            tx: Delay {
                usecs: wanted.tx_coalesce_usecs,
                frames: wanted.tx_max_coalesced_frames,
            },
            adaptive_rx: wanted.use_adaptive_rx_coalesce != 0,
        };
        let outcome = dev.driver().set_coalescing(dev, coalescing);
        // SAFETY: By the contract.
        unsafe { Refusal::report_errno(outcome, dev, extack) }
    }
}
