// SPDX-License-Identifier: GPL-2.0

//! The number and size of the queues, and their interrupt moderation: `ethtool -L`, `-G` and `-C`.

use super::Ops;
use crate::{
    bindings,
    net::{Driver, Locked, Refusal},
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

    /// Changes to `rings`, which are no larger than the largest.
    fn set_rings(&self, dev: &Locked<Self>, rings: Rings) -> Result<(), Refusal>;

    /// The present moderation.
    fn coalescing(&self) -> Coalescing;

    /// Changes the moderation.
    fn set_coalescing(&self, dev: &Locked<Self>, coalescing: Coalescing) -> Result<(), Refusal>;
}

impl<T: Queues> Ops<T> {
    /// Adds the operations of [`Queues`].
    pub const fn with_queues(mut self) -> Self {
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
        let (dev, out) = unsafe { (Locked::<T>::from_raw(dev), &mut *out) };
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
        unsafe { Locked::<T>::from_raw(dev) }.queues()
    }

    /// # Safety
    ///
    /// Only for `get_ringparam`.
    unsafe extern "C" fn get_ringparam(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_ringparam,
        _extended: *mut bindings::kernel_ethtool_ringparam,
        _extack: *mut bindings::netlink_ext_ack,
    ) {
        // SAFETY: By the contract.
        let (driver, out) = unsafe { (Locked::<T>::from_raw(dev).driver(), &mut *out) };
        let (max, now) = (driver.max_rings(), driver.rings());
        (out.rx_max_pending, out.tx_max_pending) = (max.rx, max.tx);
        (out.rx_pending, out.tx_pending) = (now.rx, now.tx);
    }

    /// # Safety
    ///
    /// Only for `set_ringparam`.
    unsafe extern "C" fn set_ringparam(
        dev: *mut bindings::net_device,
        wanted: *mut bindings::ethtool_ringparam,
        _extended: *mut bindings::kernel_ethtool_ringparam,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, wanted) = unsafe { (Locked::<T>::from_raw(dev), &*wanted) };
        let rings = Rings {
            rx: wanted.rx_pending,
            tx: wanted.tx_pending,
        };
        let outcome = dev.driver().set_rings(dev, rings);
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
        let (dev, out) = unsafe { (Locked::<T>::from_raw(dev), &mut *out) };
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
        let (dev, wanted) = unsafe { (Locked::<T>::from_raw(dev), &*wanted) };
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
