// SPDX-License-Identifier: GPL-2.0

//! The C callbacks of dcbnl, under the [contract](crate::net::driver::Callbacks) of the device's.
//!
//! What user space sends lies in a netlink message, which aligns it to four bytes only. Answers
//! are filled in field by field, so their padding stays as the core has cleared it.

use super::{table::Table, Applications, Buffers, Dcb, Ets, Selection, PRIORITIES};
use crate::{
    bindings::{self, dcb_app, net_device},
    error::EOPNOTSUPP,
    net::{Interface, Locked, Refusal},
};
use core::{iter, marker::PhantomData};
use kernel::{error::to_result, prelude::*};

const MODE: u8 = (bindings::DCB_CAP_DCBX_HOST | bindings::DCB_CAP_DCBX_VER_IEEE) as u8;
const STRICT: u8 = bindings::IEEE_8021QAZ_TSA_STRICT as u8;
const SHARED: u8 = bindings::IEEE_8021QAZ_TSA_ETS as u8;
const ALL_SHARES: u32 = 100;

impl TryFrom<&bindings::ieee_ets> for Ets {
    type Error = Refusal;

    fn try_from(raw: &bindings::ieee_ets) -> Result<Self, Refusal> {
        let unused = [
            raw.tc_rx_bw,
            raw.tc_reco_bw,
            raw.tc_reco_tsa,
            raw.reco_prio_tc,
        ];
        if raw.willing != 0 || unused != [[0; PRIORITIES]; 4] {
            let reason = c"ETS can set only prio-tc, tc-tsa and tc-bw";
            return Err(Refusal::new(EOPNOTSUPP, reason));
        }
        if raw.prio_tc.iter().any(|&tc| usize::from(tc) >= PRIORITIES) {
            return Err(Refusal::new(EINVAL, c"traffic classes go up to 7"));
        }
        let mut selections = [Selection::Strict; PRIORITIES];
        for (selection, rule) in iter::zip(&mut selections, iter::zip(raw.tc_tsa, raw.tc_tx_bw)) {
            *selection = match rule {
                // Tools leave a class its bandwidth when they make it strict.
                (STRICT, _) => Selection::Strict,
                (SHARED, percent) => Selection::Share(percent),
                _ => return Err(Refusal::new(EOPNOTSUPP, c"a class must be strict or ets")),
            };
        }
        let share = |selection| match selection {
            Selection::Strict => 0,
            Selection::Share(percent) => u32::from(percent),
        };
        let total: u32 = selections.into_iter().map(share).sum();
        if raw.tc_tsa.contains(&SHARED) && total != ALL_SHARES {
            let reason = c"the bandwidths of the ets classes must add up to 100";
            return Err(Refusal::new(EINVAL, reason));
        }
        Ok(Self {
            classes: raw.prio_tc,
            selections,
        })
    }
}

pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: Dcb> Callbacks<T> {
    pub(super) const OPS: &'static bindings::dcbnl_rtnl_ops = &bindings::dcbnl_rtnl_ops {
        ieee_getpfc: Some(Self::get_pfc),
        ieee_setpfc: Some(Self::set_pfc),
        ieee_getets: Some(Self::get_ets),
        ieee_setets: Some(Self::set_ets),
        dcbnl_getbuffer: Some(Self::get_buffer),
        dcbnl_setbuffer: Some(Self::set_buffer),
        ieee_setapp: Some(Self::add_app),
        ieee_delapp: Some(Self::delete_app),
        setapp: Some(Self::add_cee_app),
        dcbnl_setrewr: Some(Self::add_rewrite),
        getdcbx: Some(Self::get_mode),
        setdcbx: Some(Self::set_mode),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// Only for `ieee_getpfc`.
    unsafe extern "C" fn get_pfc(dev: *mut net_device, out: *mut bindings::ieee_pfc) -> c_int {
        // SAFETY: By the contract.
        let (driver, out) = unsafe { (Interface::<T>::from_raw(dev).driver(), &mut *out) };
        let stats = driver.pfc_stats();
        out.pfc_cap = driver.traffic_classes();
        out.pfc_en = driver.pfc();
        (out.requests, out.indications) = (stats.requests, stats.indications);
        0
    }

    /// # Safety
    ///
    /// Only for `ieee_setpfc`.
    unsafe extern "C" fn set_pfc(dev: *mut net_device, wanted: *mut bindings::ieee_pfc) -> c_int {
        // SAFETY: By the contract. The netlink policy has checked the length.
        let wanted = unsafe { wanted.read_unaligned() };
        let set = |dev: &Locked<T>| match (wanted.mbc, wanted.delay) {
            (0, 0) => dev.driver().set_pfc(dev, wanted.pfc_en),
            _ => Err(Refusal::new(EOPNOTSUPP, c"PFC can set only prio-pfc")),
        };
        // SAFETY: By the contract.
        unsafe { Self::change(dev, set) }
    }

    /// # Safety
    ///
    /// Only for `ieee_getets`.
    unsafe extern "C" fn get_ets(dev: *mut net_device, out: *mut bindings::ieee_ets) -> c_int {
        // SAFETY: By the contract.
        let (driver, out) = unsafe { (Interface::<T>::from_raw(dev).driver(), &mut *out) };
        let ets = driver.ets();
        out.ets_cap = driver.traffic_classes();
        out.prio_tc = ets.classes;
        let rules = iter::zip(&mut out.tc_tsa, &mut out.tc_tx_bw);
        for ((algorithm, bandwidth), selection) in iter::zip(rules, ets.selections) {
            (*algorithm, *bandwidth) = match selection {
                Selection::Strict => (STRICT, 0),
                Selection::Share(percent) => (SHARED, percent),
            };
        }
        0
    }

    /// # Safety
    ///
    /// Only for `ieee_setets`.
    unsafe extern "C" fn set_ets(dev: *mut net_device, wanted: *mut bindings::ieee_ets) -> c_int {
        // SAFETY: By the contract. The netlink policy has checked the length, and it is all bytes.
        unsafe {
            Self::change(dev, |dev| {
                dev.driver().set_ets(dev, &Ets::try_from(&*wanted)?)
            })
        }
    }

    /// # Safety
    ///
    /// Only for `dcbnl_getbuffer`.
    unsafe extern "C" fn get_buffer(
        dev: *mut net_device,
        out: *mut bindings::dcbnl_buffer,
    ) -> c_int {
        // SAFETY: By the contract.
        let (driver, out) = unsafe { (Interface::<T>::from_raw(dev).driver(), &mut *out) };
        let buffers = driver.buffers();
        (out.prio2buffer, out.buffer_size) = (buffers.of_priority, buffers.sizes);
        out.total_size = driver.buffer_memory();
        0
    }

    /// # Safety
    ///
    /// Only for `dcbnl_setbuffer`.
    unsafe extern "C" fn set_buffer(
        dev: *mut net_device,
        wanted: *mut bindings::dcbnl_buffer,
    ) -> c_int {
        // SAFETY: By the contract. The netlink policy has checked the length.
        let wanted = unsafe { wanted.read_unaligned() };
        // The core has checked the buffers' numbers.
        let buffers = Buffers {
            of_priority: wanted.prio2buffer,
            sizes: wanted.buffer_size,
        };
        // SAFETY: By the contract.
        unsafe { Self::change(dev, |dev| dev.driver().set_buffers(dev, &buffers)) }
    }

    /// Runs `f` under the instance lock, which the DCB core does not take.
    ///
    /// # Safety
    ///
    /// `dev` must be that of a callback.
    unsafe fn change(
        dev: *mut net_device,
        f: impl FnOnce(&Locked<T>) -> Result<(), Refusal>,
    ) -> c_int {
        // SAFETY: By the contract, this thread holds the RTNL alone.
        unsafe { Locked::with_lock(dev, |dev| Refusal::log_errno(f(dev), dev)) }
    }

    /// What the table of `dev` says once `entry` is `present`, or is not.
    fn table_after(
        dev: &Locked<T>,
        entry: &dcb_app,
        present: bool,
    ) -> Result<Applications, Refusal> {
        Table::of(dev).change(entry, present)?.ok_or_else(|| {
            let dcb_app {
                selector,
                protocol,
                priority,
            } = entry;
            let (error, state) = match present {
                true => (EEXIST, "exists"),
                false => (ENOENT, "does not exist"),
            };
            dev.refuse(
                error,
                fmt!("app selector {selector} protocol {protocol} priority {priority} {state}"),
            )
            .into()
        })
    }

    /// Entering can fail and removing cannot, so the table changes before the device here, and
    /// after it in [`Self::delete_app`].
    ///
    /// # Safety
    ///
    /// Only for `ieee_setapp`.
    unsafe extern "C" fn add_app(dev: *mut net_device, entry: *mut dcb_app) -> c_int {
        // SAFETY: By the contract. The core has checked the length.
        let mut entry = unsafe { entry.read_unaligned() };
        let add = |dev: &Locked<T>| {
            let table = Self::table_after(dev, &entry, true)?;
            // SAFETY: The device is valid and has DCB operations, and the entry is copied.
            to_result(unsafe { bindings::dcb_ieee_setapp(dev.as_raw(), &mut entry) })?;
            dev.driver().set_applications(dev, &table).inspect_err(|_| {
                // SAFETY: As above.
                unsafe { bindings::dcb_ieee_delapp(dev.as_raw(), &mut entry) };
            })
        };
        // SAFETY: By the contract.
        unsafe { Self::change(dev, add) }
    }

    /// # Safety
    ///
    /// Only for `ieee_delapp`.
    unsafe extern "C" fn delete_app(dev: *mut net_device, entry: *mut dcb_app) -> c_int {
        // SAFETY: By the contract. The core has checked the length.
        let mut entry = unsafe { entry.read_unaligned() };
        let delete = |dev: &Locked<T>| {
            let table = Self::table_after(dev, &entry, false)?;
            dev.driver().set_applications(dev, &table)?;
            // SAFETY: The device is valid and has DCB operations, and the entry is only read.
            let deleted = unsafe { bindings::dcb_ieee_delapp(dev.as_raw(), &mut entry) };
            Ok(to_result(deleted)?)
        };
        // SAFETY: By the contract.
        unsafe { Self::change(dev, delete) }
    }

    /// Without this the core would put a CEE entry in the same table, and not tell the driver.
    ///
    /// # Safety
    ///
    /// Only for `setapp`.
    unsafe extern "C" fn add_cee_app(dev: *mut net_device, kind: u8, _id: u16, _: u8) -> c_int {
        // SAFETY: By the contract.
        let dev = unsafe { Interface::<T>::from_raw(dev) };
        dev.refuse(
            EOPNOTSUPP,
            fmt!("app idtype {kind} is CEE, and only IEEE is supported"),
        )
        .to_errno()
    }

    /// Without this the core would keep the rule, and nothing would follow it.
    ///
    /// # Safety
    ///
    /// Only for `dcbnl_setrewr`.
    unsafe extern "C" fn add_rewrite(dev: *mut net_device, _rule: *mut dcb_app) -> c_int {
        let refusal = Refusal::new(EOPNOTSUPP, c"the PCP and the DSCP cannot be rewritten");
        // SAFETY: By the contract.
        Refusal::log_errno(Err(refusal), unsafe { Interface::<T>::from_raw(dev) })
    }

    extern "C" fn get_mode(_: *mut net_device) -> u8 {
        MODE
    }

    /// Anything but zero is a refusal.
    ///
    /// # Safety
    ///
    /// Only for `setdcbx`.
    unsafe extern "C" fn set_mode(dev: *mut net_device, mode: u8) -> u8 {
        if mode != MODE {
            // SAFETY: By the contract.
            let dev = unsafe { Interface::<T>::from_raw(dev) };
            dev.refuse(EINVAL, fmt!("DCBX mode {mode:#x} is not host and IEEE"));
        }
        (mode != MODE).into()
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_dcb_ets)]
mod tests {
    use super::*;

    /// Classes 0 and 1 share the link, and the others are strict.
    fn shares(first: u8, second: u8) -> bindings::ieee_ets {
        let mut raw: bindings::ieee_ets = pin_init::zeroed();
        raw.tc_tsa[..2].fill(SHARED);
        raw.tc_tx_bw[..2].copy_from_slice(&[first, second]);
        raw
    }

    fn refusal(raw: &bindings::ieee_ets) -> Option<Error> {
        Ets::try_from(raw).err().map(Error::from)
    }

    #[test]
    fn only_the_shared_classes_must_add_up() -> Result {
        let mut raw = shares(30, 70);
        raw.tc_tx_bw[2] = 50;
        let expected = [
            Selection::Share(30),
            Selection::Share(70),
            Selection::Strict,
        ];
        assert_eq!(Ets::try_from(&raw)?.selections[..3], expected);
        assert_eq!(refusal(&pin_init::zeroed()), None);
        // The last pair adds up to 100 in a byte.
        for (first, second) in [(30, 69), (0, 0), (200, 156)] {
            assert_eq!(refusal(&shares(first, second)), Some(EINVAL));
        }
        Ok(())
    }

    #[test]
    fn a_driver_never_sees_what_it_cannot_do() {
        let [mut class, mut algorithm, mut willing] = [(); 3].map(|()| shares(50, 50));
        class.prio_tc[7] = 8;
        algorithm.tc_tsa[2] = bindings::IEEE_8021QAZ_TSA_CB_SHAPER as u8;
        willing.willing = 1;
        assert_eq!(refusal(&class), Some(EINVAL));
        assert_eq!(refusal(&algorithm), Some(EOPNOTSUPP));
        assert_eq!(refusal(&willing), Some(EOPNOTSUPP));
    }
}
