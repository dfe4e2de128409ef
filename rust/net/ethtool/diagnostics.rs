// SPDX-License-Identifier: GPL-2.0

//! What a driver tells of itself: `ethtool -i`, `-S`, `-d` and `-t`.

use super::Ops;
use crate::{
    bindings,
    error::EOPNOTSUPP,
    net::{Device, Driver, OpsLocked},
};
use core::{iter, slice};
use kernel::{fmt, prelude::*, str::CString};

const STATS: u32 = bindings::ethtool_stringset_ETH_SS_STATS;
const TEST: u32 = bindings::ethtool_stringset_ETH_SS_TEST;

const RX: &str = "rx";
const TX: &str = "tx";

type Name = [u8; bindings::ETH_GSTRING_LEN as usize];

/// A self-test of driver `T`.
pub struct Test<T: Driver> {
    /// Its name.
    pub name: &'static CStr,
    /// Whether it interrupts traffic, and so only runs when the user allows that.
    pub offline: bool,
    /// The test itself. The user sees the errno of a failure.
    pub run: fn(&OpsLocked<T>) -> Result,
}

/// A driver that can be looked into.
pub trait Diagnostics: Driver {
    /// The names of the counters that no standard group has. Each queue's totals follow them.
    const COUNTERS: &'static [&'static CStr];
    /// The 32-bit words in a register dump.
    const REGISTERS: u16;
    /// The self-tests, of which there must be at least one.
    const TESTS: &'static [Test<Self>];

    /// The version of the hardware's own software.
    fn firmware_version(&self) -> Result<impl fmt::Display>;

    /// Reads the counters that the device has, in the order of their names.
    fn read_counters(&self, values: &mut [u64]);

    /// Reads the registers, and returns the version of their layout.
    fn read_registers(&self, words: &mut [u32]) -> u32;
}

/// The units of the counters that follow the driver's own, for each queue.
const UNITS: [&str; 2] = ["packets", "bytes"];

/// The direction and the number of each queue in use.
fn queues(dev: &Device) -> impl Iterator<Item = (&'static str, u32)> {
    let pairs = (0..dev.queues()).flat_map(|queue| [(RX, queue), (TX, queue)]);
    let extra = (dev.queues()..dev.transmit_queues()).map(|queue| (TX, queue));
    Iterator::chain(pairs, extra)
}

/// Copies as much of `text` to `field` as leaves room for its terminator.
fn set_text(field: &mut [u8], text: &CStr) {
    field.fill(0);
    let room = field.len().saturating_sub(1);
    field
        .iter_mut()
        .take(room)
        .zip(text.to_bytes())
        .for_each(|(to, from)| *to = *from);
}

impl<T: Diagnostics> Ops<T> {
    /// Adds the operations of [`Diagnostics`].
    pub const fn with_diagnostics(mut self) -> Self {
        self.0.get_drvinfo = Some(Self::get_drvinfo);
        self.0.get_sset_count = Some(Self::get_sset_count);
        self.0.get_strings = Some(Self::get_strings);
        self.0.get_ethtool_stats = Some(Self::get_ethtool_stats);
        self.0.get_regs_len = Some(Self::get_regs_len);
        self.0.get_regs = Some(Self::get_regs);
        self.0.self_test = Some(Self::self_test);
        self
    }

    /// The core fills in the driver's name and the bus address.
    ///
    /// # Safety
    ///
    /// Only for `get_drvinfo`.
    unsafe extern "C" fn get_drvinfo(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_drvinfo,
    ) {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *out) };
        let version = dev.driver().firmware_version();
        if let Ok(version) = version.and_then(|version| CString::try_from_fmt(fmt!("{version}"))) {
            set_text(&mut out.fw_version, &version);
        }
    }

    /// How many of [`Diagnostics::COUNTERS`] the device has.
    fn own_counters(dev: &OpsLocked<T>) -> usize {
        T::COUNTERS
            .len()
            .saturating_sub(dev.private().absent_counters)
    }

    /// The entries in a set of strings. The core sizes its buffers by this, under the same RTNL.
    fn set_size(dev: &OpsLocked<T>, set: u32) -> Option<usize> {
        match set {
            STATS => Some(Self::own_counters(dev) + queues(dev).count() * UNITS.len()),
            TEST => Some(T::TESTS.len()),
            _ => None,
        }
    }

    /// # Safety
    ///
    /// Only for `get_sset_count`.
    unsafe extern "C" fn get_sset_count(dev: *mut bindings::net_device, set: c_int) -> c_int {
        // SAFETY: By the contract.
        let dev = unsafe { OpsLocked::<T>::from_raw(dev) };
        Self::set_size(dev, set as u32).map_or(EOPNOTSUPP.to_errno(), |size| size as c_int)
    }

    /// # Safety
    ///
    /// Only for `get_strings`.
    unsafe extern "C" fn get_strings(dev: *mut bindings::net_device, set: u32, out: *mut u8) {
        // SAFETY: By the contract.
        let dev = unsafe { OpsLocked::<T>::from_raw(dev) };
        let Some(size) = Self::set_size(dev, set) else {
            return;
        };
        // SAFETY: The buffer is zeroed, and has a string for each entry of the set.
        let out: &mut [Name] = unsafe { slice::from_raw_parts_mut(out.cast(), size) };
        if set == TEST {
            return iter::zip(out, T::TESTS).for_each(|(out, test)| set_text(out, test.name));
        }
        let (own, rest) = out.split_at_mut(Self::own_counters(dev));
        iter::zip(own, T::COUNTERS).for_each(|(out, name)| set_text(out, name));
        for ((direction, queue), names) in iter::zip(queues(dev), rest.chunks_mut(UNITS.len())) {
            for (out, unit) in iter::zip(names, UNITS) {
                if let Ok(name) = CString::try_from_fmt(fmt!("{direction}_queue_{queue}_{unit}")) {
                    set_text(out, &name);
                }
            }
        }
    }

    /// # Safety
    ///
    /// Only for `get_ethtool_stats`.
    unsafe extern "C" fn get_ethtool_stats(
        dev: *mut bindings::net_device,
        _request: *mut bindings::ethtool_stats,
        out: *mut u64,
    ) {
        // SAFETY: By the contract.
        let dev = unsafe { OpsLocked::<T>::from_raw(dev) };
        let Some(size) = Self::set_size(dev, STATS) else {
            return;
        };
        // SAFETY: The buffer is zeroed, and has a value for each entry of the set.
        let out = unsafe { slice::from_raw_parts_mut(out, size) };
        let (own, rest) = out.split_at_mut(Self::own_counters(dev));
        let driver = dev.driver();
        driver.read_counters(own);
        for ((direction, queue), values) in iter::zip(queues(dev), rest.chunks_mut(UNITS.len())) {
            values.copy_from_slice(&if direction == RX {
                let stats = driver.rx_queue_stats(queue);
                [stats.packets, stats.bytes]
            } else {
                let stats = driver.tx_queue_stats(queue);
                [stats.packets, stats.bytes]
            });
        }
    }

    extern "C" fn get_regs_len(_dev: *mut bindings::net_device) -> c_int {
        c_int::from(T::REGISTERS) * size_of::<u32>() as c_int
    }

    /// # Safety
    ///
    /// Only for `get_regs`.
    unsafe extern "C" fn get_regs(
        dev: *mut bindings::net_device,
        header: *mut bindings::ethtool_regs,
        out: *mut c_void,
    ) {
        // SAFETY: By the contract. The buffer is zeroed, page-aligned and as long as `get_regs_len`
        // says.
        let (dev, header, out) = unsafe {
            let out = slice::from_raw_parts_mut(out.cast(), T::REGISTERS.into());
            (OpsLocked::<T>::from_raw(dev), &mut *header, out)
        };
        header.version = dev.driver().read_registers(out);
    }

    /// # Safety
    ///
    /// Only for `self_test`.
    unsafe extern "C" fn self_test(
        dev: *mut bindings::net_device,
        request: *mut bindings::ethtool_test,
        out: *mut u64,
    ) {
        // SAFETY: By the contract. The buffer is zeroed, and as long as `get_sset_count` says.
        let (dev, request, out) = unsafe {
            let out = slice::from_raw_parts_mut(out, T::TESTS.len());
            (OpsLocked::<T>::from_raw(dev), &mut *request, out)
        };
        let offline = request.flags & bindings::ethtool_test_flags_ETH_TEST_FL_OFFLINE != 0;
        for (test, result) in T::TESTS
            .iter()
            .zip(out)
            .filter(|(test, _)| offline || !test.offline)
        {
            if let Err(error) = (test.run)(dev) {
                *result = error.to_errno().unsigned_abs().into();
                request.flags |= bindings::ethtool_test_flags_ETH_TEST_FL_FAILED;
            }
        }
    }
}
