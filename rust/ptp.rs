// SPDX-License-Identifier: GPL-2.0

//! PTP hardware clocks.
//!
//! C header: [`include/linux/ptp_clock_kernel.h`](srctree/include/linux/ptp_clock_kernel.h)
//!
//! # Examples
//!
//! ```
//! use kernel::sync::Arc;
//! use kext::{binding::Binding, pci::Bar, ptp};
//!
//! struct Registers(Bar);
//!
//! impl ptp::Clock for Registers {
//!     const NAME: &'static CStr = c"example";
//!     const MAX_PPB: i32 = 100_000;
//!
//!     fn time(&self) -> Result<u64> {
//!         Ok(self.0.read64(0))
//!     }
//!
//!     fn set(&self, nanoseconds: u64) -> Result {
//!         self.0.write32(0, nanoseconds as u32);
//!         self.0.write32(4, (nanoseconds >> 32) as u32);
//!         Ok(())
//!     }
//!
//!     fn step(&self, nanoseconds: i64) -> Result {
//!         self.set(self.time()?.wrapping_add_signed(nanoseconds))
//!     }
//!
//!     fn tune(&self, scaled_ppm: isize) -> Result {
//!         self.0.write32(8, scaled_ppm as u32);
//!         Ok(())
//!     }
//! }
//!
//! fn register(binding: &Arc<Binding>, bar: Bar) -> Result<ptp::Registration> {
//!     ptp::Registration::new(binding, Registers(bar))
//! }
//! ```

use crate::{
    binding::{Binding, Registered},
    bindings,
};
use kernel::{
    error::{from_err_ptr, from_result},
    prelude::*,
    sync::Arc,
    types::Opaque,
};

const SECOND: u64 = 1_000_000_000;

/// A clock that counts nanoseconds. Its methods may sleep, and may run at the same time.
pub trait Clock: Send + Sync + 'static {
    /// Its name in sysfs, of at most 31 bytes.
    const NAME: &'static CStr;
    /// How far its speed can be changed, in parts per billion.
    const MAX_PPB: i32;

    /// Reads it. The shorter that takes, the better it can be compared with the system's clock.
    fn time(&self) -> Result<u64>;

    /// Sets it.
    fn set(&self, nanoseconds: u64) -> Result;

    /// Moves it.
    fn step(&self, nanoseconds: i64) -> Result;

    /// Makes it run faster than its oscillator by this many 65,536ths of a part in a million.
    fn tune(&self, scaled_ppm: isize) -> Result;
}

#[repr(C)]
struct Inner<C> {
    info: Opaque<bindings::ptp_clock_info>,
    clock: C,
}

/// # Invariants
///
/// `raw` is null, or is registered with the `info` of `_inner`.
struct Guard<C> {
    raw: *mut bindings::ptp_clock,
    _inner: Pin<KBox<Inner<C>>>,
}

// SAFETY: A clock may be unregistered on any thread, and `C` is `Send`.
unsafe impl<C: Clock> Send for Guard<C> {}

impl<C> Drop for Guard<C> {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: The clock is registered. This waits for its callbacks.
            unsafe { bindings::ptp_clock_unregister(self.raw) };
        }
    }
}

/// The PTP core calls these with the `info` of a registered `Inner<C>`, and with valid arguments.
impl<C: Clock> Inner<C> {
    /// # Safety
    ///
    /// `info` must be that of a callback, which must outlast `'a`.
    unsafe fn clock<'a>(info: *mut bindings::ptp_clock_info) -> &'a C {
        // SAFETY: `info` is the first field of a live `Inner<C>`.
        unsafe { &(*info.cast::<Self>()).clock }
    }

    /// # Safety
    ///
    /// Only for `gettimex64`.
    unsafe extern "C" fn get(
        info: *mut bindings::ptp_clock_info,
        out: *mut bindings::timespec64,
        system: *mut bindings::ptp_system_timestamp,
    ) -> c_int {
        // SAFETY: By the contract. The helpers take a null pointer too.
        from_result(|| unsafe {
            bindings::ptp_read_system_prets(system);
            let time = Self::clock(info).time()?;
            bindings::ptp_read_system_postts(system);
            // CAST: Both parts fit.
            ((*out).tv_sec, (*out).tv_nsec) = ((time / SECOND) as i64, (time % SECOND) as c_long);
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only for `settime64`.
    unsafe extern "C" fn set(
        info: *mut bindings::ptp_clock_info,
        time: *const bindings::timespec64,
    ) -> c_int {
        // SAFETY: By the contract.
        let (clock, time) = unsafe { (Self::clock(info), &*time) };
        from_result(|| {
            let whole = u64::try_from(time.tv_sec)?.checked_mul(SECOND);
            let nanoseconds = whole.ok_or(ERANGE)?.checked_add(time.tv_nsec.try_into()?);
            clock.set(nanoseconds.ok_or(ERANGE)?).map(|()| 0)
        })
    }

    /// # Safety
    ///
    /// Only for `adjtime`.
    unsafe extern "C" fn step(info: *mut bindings::ptp_clock_info, delta: i64) -> c_int {
        // SAFETY: By the contract.
        from_result(|| unsafe { Self::clock(info) }.step(delta).map(|()| 0))
    }

    /// # Safety
    ///
    /// Only for `adjfine`.
    unsafe extern "C" fn tune(info: *mut bindings::ptp_clock_info, scaled_ppm: c_long) -> c_int {
        // SAFETY: By the contract.
        from_result(|| unsafe { Self::clock(info) }.tune(scaled_ppm).map(|()| 0))
    }
}

/// A clock that user space sees as `/dev/ptpN`, until this is dropped or the device is unbound.
pub struct Registration {
    index: Option<c_int>,
    _registered: Registered,
}

impl Registration {
    /// Sets `clock` to the system's time and to its oscillator's speed, and registers it.
    pub fn new<C: Clock>(binding: &Arc<Binding>, clock: C) -> Result<Self> {
        clock.tune(0)?;
        // SAFETY: The function has no requirements.
        clock.set(unsafe { bindings::ktime_get_real_ns() })?;
        let mut info = bindings::ptp_clock_info {
            max_adj: C::MAX_PPB,
            gettimex64: Some(Inner::<C>::get),
            settime64: Some(Inner::<C>::set),
            adjtime: Some(Inner::<C>::step),
            adjfine: Some(Inner::<C>::tune),
            ..Default::default()
        };
        let name = C::NAME.to_bytes_with_nul();
        let room = info.name.get_mut(..name.len()).ok_or(EINVAL)?;
        room.copy_from_slice(name);
        let info = Opaque::new(info);
        let inner = KBox::pin(Inner { info, clock }, GFP_KERNEL)?;

        let mut index = None;
        let registered = binding.register(|_| {
            // SAFETY: `info` is pinned, and the guard keeps it until the clock is unregistered.
            let raw = from_err_ptr(unsafe {
                bindings::ptp_clock_register(inner.info.get(), binding.raw_device())
            })?;
            // SAFETY: The clock is registered unless it is null.
            index = (!raw.is_null()).then(|| unsafe { bindings::ptp_clock_index(raw) });
            Ok(Guard { raw, _inner: inner })
        })?;
        Ok(Self {
            index,
            _registered: registered,
        })
    }

    /// The N of `/dev/ptpN`. A kernel without PTP clocks gives none.
    pub fn index(&self) -> Option<c_int> {
        self.index
    }
}
