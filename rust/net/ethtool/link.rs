// SPDX-License-Identifier: GPL-2.0

//! A link of fixed speed: its settings, flow control, error correction and standard counters.

use super::Ops;
use crate::{
    bindings,
    error::EOPNOTSUPP,
    net::{stats::counters, Driver, OpsLocked, Refusal},
};
use kernel::prelude::*;

/// Which way 802.3x flow control works.
#[derive(Clone, Copy)]
pub struct Pause {
    /// The port obeys PAUSE frames.
    pub rx: bool,
    /// The port sends them.
    pub tx: bool,
}

/// Forward error correction.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Fec {
    /// The hardware chooses.
    Auto = 1 << bindings::ethtool_fec_config_bits_ETHTOOL_FEC_AUTO_BIT,
    /// None.
    Off = 1 << bindings::ethtool_fec_config_bits_ETHTOOL_FEC_OFF_BIT,
    /// Reed-Solomon.
    ReedSolomon = 1 << bindings::ethtool_fec_config_bits_ETHTOOL_FEC_RS_BIT,
}

/// The buckets of a histogram of frame sizes: those of RFC 2819, then jumbo frames.
pub const HISTOGRAM_BUCKETS: usize = 7;

/// The list ends with an empty range.
static HISTOGRAM_RANGES: [bindings::ethtool_rmon_hist_range; HISTOGRAM_BUCKETS + 1] = {
    const fn range(low: u16, high: u16) -> bindings::ethtool_rmon_hist_range {
        bindings::ethtool_rmon_hist_range { low, high }
    }
    [
        range(0, 64),
        range(65, 127),
        range(128, 255),
        range(256, 511),
        range(512, 1023),
        range(1024, 1518),
        range(1519, u16::MAX),
        range(0, 0),
    ]
};

counters! {
    /// The MAC's counters of IEEE 802.3 clause 30.
    MacStats for bindings::ethtool_eth_mac_stats__bindgen_ty_1__bindgen_ty_2 {
        /// Frames sent.
        tx_frames => FramesTransmittedOK,
        /// Their bytes.
        tx_bytes => OctetsTransmittedOK,
        /// Multicast frames sent.
        tx_multicast => MulticastFramesXmittedOK,
        /// Broadcast frames sent.
        tx_broadcast => BroadcastFramesXmittedOK,
        /// Frames received.
        rx_frames => FramesReceivedOK,
        /// Their bytes.
        rx_bytes => OctetsReceivedOK,
        /// Multicast frames received.
        rx_multicast => MulticastFramesReceivedOK,
        /// Broadcast frames received.
        rx_broadcast => BroadcastFramesReceivedOK,
        /// Frames dropped as too long.
        rx_too_long => FrameTooLongErrors,
    }
}

/// The counters of the standard groups.
pub struct PortStats {
    /// The MAC's.
    pub mac: MacStats,
    /// PAUSE frames received.
    pub rx_pause: u64,
    /// Frames dropped as too short.
    pub rx_too_short: u64,
    /// Frames dropped for their FCS, if the port counts them.
    pub rx_bad_fcs: Option<u64>,
    /// Frames received, by size.
    pub rx_sizes: [u64; HISTOGRAM_BUCKETS],
    /// Frames sent, by size.
    pub tx_sizes: [u64; HISTOGRAM_BUCKETS],
    /// Blocks that error correction repaired.
    pub fec_corrected: u64,
    /// Blocks that it could not repair.
    pub fec_uncorrectable: u64,
}

/// A driver of a full-duplex link that does not negotiate.
pub trait Link: Driver {
    /// The speed in Mbit/s.
    fn speed(&self) -> Result<u32>;

    /// The error correction that was asked for, and the one in use.
    fn fec(&self) -> (Fec, Fec);

    /// Changes the error correction.
    fn set_fec(&self, dev: &OpsLocked<Self>, fec: Fec) -> Result;

    /// The port's counters. After a failure they are reported as not kept.
    fn port_stats(&self) -> Result<PortStats>;
}

/// A driver whose link has 802.3x flow control.
pub trait FlowControl: Link {
    /// The present flow control.
    fn pause(&self) -> Pause;

    /// Changes the flow control.
    fn set_pause(&self, pause: Pause) -> Result<(), Refusal>;
}

impl<T: Link> Ops<T> {
    /// Adds the operations of [`Link`].
    pub const fn with_link(mut self) -> Self {
        self.0.get_link_ksettings = Some(Self::get_link_ksettings);
        self.0.get_fecparam = Some(Self::get_fecparam);
        self.0.set_fecparam = Some(Self::set_fecparam);
        self.0.get_fec_stats = Some(Self::get_fec_stats);
        self.0.get_eth_mac_stats = Some(Self::get_eth_mac_stats);
        self.0.get_eth_ctrl_stats = Some(Self::get_eth_ctrl_stats);
        self.0.get_rmon_stats = Some(Self::get_rmon_stats);
        self
    }

    /// # Safety
    ///
    /// Only for `get_link_ksettings`.
    unsafe extern "C" fn get_link_ksettings(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_link_ksettings,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *out) };
        (out.base.speed, out.base.duplex) = match dev.driver().speed() {
            Ok(speed) if dev.has_carrier() => (speed, bindings::DUPLEX_FULL as u8),
            _ => (
                bindings::SPEED_UNKNOWN as u32,
                bindings::DUPLEX_UNKNOWN as u8,
            ),
        };
        out.base.port = bindings::PORT_OTHER as u8;
        for mode in [
            bindings::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_FEC_NONE_BIT,
            bindings::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_FEC_RS_BIT,
        ] {
            out.link_modes.supported[(mode / c_ulong::BITS) as usize] |=
                1 << (mode % c_ulong::BITS);
        }
        0
    }

    /// # Safety
    ///
    /// Only for `get_fecparam`.
    unsafe extern "C" fn get_fecparam(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_fecparam,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *out) };
        let (wanted, active) = dev.driver().fec();
        (out.fec, out.active_fec) = (wanted as u32, active as u32);
        0
    }

    /// # Safety
    ///
    /// Only for `set_fecparam`.
    unsafe extern "C" fn set_fecparam(
        dev: *mut bindings::net_device,
        wanted: *mut bindings::ethtool_fecparam,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, wanted) = unsafe { (OpsLocked::<T>::from_raw(dev), (*wanted).fec) };
        let outcome = [Fec::Auto, Fec::Off, Fec::ReedSolomon]
            .into_iter()
            .find(|&fec| fec as u32 == wanted)
            .ok_or(Refusal::new(
                EOPNOTSUPP,
                c"FEC must be one of auto, off and rs",
            ))
            .and_then(|fec| Ok(dev.driver().set_fec(dev, fec)?));
        Refusal::log_errno(outcome, dev)
    }

    /// Has `fill` copy the port's counters to `out`, if there are any.
    ///
    /// # Safety
    ///
    /// The arguments must be those of a callback.
    unsafe fn report<S>(
        dev: *mut bindings::net_device,
        out: *mut S,
        fill: impl FnOnce(&mut S, PortStats),
    ) {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *out) };
        if let Ok(stats) = dev.driver().port_stats() {
            fill(out, stats);
        }
    }

    /// # Safety
    ///
    /// Only for `get_fec_stats`.
    unsafe extern "C" fn get_fec_stats(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_fec_stats,
        _histogram: *mut bindings::ethtool_fec_hist,
    ) {
        // SAFETY: These are the callback's arguments.
        unsafe {
            Self::report(dev, out, |out, stats| {
                out.corrected_blocks.total = stats.fec_corrected;
                out.uncorrectable_blocks.total = stats.fec_uncorrectable;
            });
        }
    }

    /// # Safety
    ///
    /// Only for `get_eth_mac_stats`.
    unsafe extern "C" fn get_eth_mac_stats(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_eth_mac_stats,
    ) {
        // SAFETY: These are the callback's arguments. The union's members are the same counters.
        unsafe {
            Self::report(dev, out, |out, stats| {
                let out = &mut out.__bindgen_anon_1.stats;
                stats.mac.write(out);
                if let Some(count) = stats.rx_bad_fcs {
                    out.FrameCheckSequenceErrors = count;
                }
            })
        };
    }

    /// # Safety
    ///
    /// Only for `get_eth_ctrl_stats`.
    unsafe extern "C" fn get_eth_ctrl_stats(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_eth_ctrl_stats,
    ) {
        // SAFETY: These are the callback's arguments. The union's members are the same counters.
        unsafe {
            Self::report(dev, out, |out, stats| {
                out.__bindgen_anon_1.stats.MACControlFramesReceived = stats.rx_pause;
            });
        }
    }

    /// # Safety
    ///
    /// Only for `get_rmon_stats`.
    unsafe extern "C" fn get_rmon_stats(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_rmon_stats,
        ranges: *mut *const bindings::ethtool_rmon_hist_range,
    ) {
        // SAFETY: These are the callback's arguments. The union's members are the same counters.
        unsafe {
            *ranges = HISTOGRAM_RANGES.as_ptr();
            Self::report(dev, out, |out, stats| {
                let out = &mut out.__bindgen_anon_1.stats;
                out.undersize_pkts = stats.rx_too_short;
                out.oversize_pkts = stats.mac.rx_too_long;
                out.hist[..HISTOGRAM_BUCKETS].copy_from_slice(&stats.rx_sizes);
                out.hist_tx[..HISTOGRAM_BUCKETS].copy_from_slice(&stats.tx_sizes);
            });
        }
    }
}

impl<T: FlowControl> Ops<T> {
    /// Adds the operations of [`FlowControl`].
    pub const fn with_flow_control(mut self) -> Self {
        self.0.get_pauseparam = Some(Self::get_pauseparam);
        self.0.set_pauseparam = Some(Self::set_pauseparam);
        self.0.get_pause_stats = Some(Self::get_pause_stats);
        self
    }

    /// # Safety
    ///
    /// Only for `get_pauseparam`.
    unsafe extern "C" fn get_pauseparam(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_pauseparam,
    ) {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *out) };
        let pause = dev.driver().pause();
        (out.rx_pause, out.tx_pause) = (pause.rx.into(), pause.tx.into());
    }

    /// # Safety
    ///
    /// Only for `set_pauseparam`.
    unsafe extern "C" fn set_pauseparam(
        dev: *mut bindings::net_device,
        wanted: *mut bindings::ethtool_pauseparam,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, wanted) = unsafe { (OpsLocked::<T>::from_raw(dev), &*wanted) };
        let outcome = match wanted.autoneg {
            0 => dev.driver().set_pause(Pause {
                rx: wanted.rx_pause != 0,
                tx: wanted.tx_pause != 0,
            }),
            _ => Err(Refusal::new(
                EOPNOTSUPP,
                c"the link does not negotiate flow control",
            )),
        };
        Refusal::log_errno(outcome, dev)
    }

    /// # Safety
    ///
    /// Only for `get_pause_stats`.
    unsafe extern "C" fn get_pause_stats(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_pause_stats,
    ) {
        // SAFETY: These are the callback's arguments. The union's members are the same counters.
        unsafe {
            Self::report(dev, out, |out, stats| {
                out.__bindgen_anon_1.stats.rx_pause_frames = stats.rx_pause;
            });
        }
    }
}
