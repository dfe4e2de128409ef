// SPDX-License-Identifier: GPL-2.0

//! Receive side scaling: `ethtool -X`, and `ethtool -N ... rx-flow-hash`.

use super::Ops;
use crate::{
    bindings,
    error::EOPNOTSUPP,
    net::{Driver, Interface, OpsLocked, Refusal},
};
use core::slice;
use kernel::{error::from_result, prelude::*};

/// The context of frames that no rule steers. It always exists.
pub const DEFAULT_CONTEXT: u32 = 0;

const TOEPLITZ: u8 = 1 << bindings::ETH_RSS_HASH_TOP_BIT;

/// Each context has its own key and fields, and a rule's queue adds to that of its context.
pub(super) fn set_capabilities(ops: &mut bindings::ethtool_ops) {
    if ops.create_rxfh_context.is_some() {
        ops.set_rxfh_per_ctx_fields(1);
        ops.set_rxfh_per_ctx_key(1);
        ops.set_cap_rss_rxnfc_adds(1);
    }
}

/// A kind of packet that is hashed in a way of its own.
#[derive(Clone, Copy)]
pub enum Class {
    /// Other IPv4.
    Ipv4,
    /// TCP over IPv4.
    Tcp4,
    /// UDP over IPv4.
    Udp4,
    /// Other IPv6.
    Ipv6,
    /// TCP over IPv6.
    Tcp6,
    /// UDP over IPv6.
    Udp6,
}

impl Class {
    fn from_flow_type(flow_type: u32) -> Option<Self> {
        Some(match flow_type {
            bindings::IPV4_FLOW => Self::Ipv4,
            bindings::TCP_V4_FLOW => Self::Tcp4,
            bindings::UDP_V4_FLOW => Self::Udp4,
            bindings::IPV6_FLOW => Self::Ipv6,
            bindings::TCP_V6_FLOW => Self::Tcp6,
            bindings::UDP_V6_FLOW => Self::Udp6,
            _ => return None,
        })
    }
}

/// Whether a hash covers the source address, the destination address, the source port, the
/// destination port and the IPv6 flow label, in that order.
pub type Fields = [bool; 5];

const FIELD_BITS: [u32; 5] = [
    bindings::RXH_IP_SRC,
    bindings::RXH_IP_DST,
    bindings::RXH_L4_B_0_1,
    bindings::RXH_L4_B_2_3,
    bindings::RXH_IP6_FL,
];

/// What is hashed in place of a source and its destination, so that both directions agree.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Transform {
    /// They are hashed as they are.
    #[default]
    None,
    /// Their exclusive or, twice.
    Xor,
    /// Their or, and then their exclusive or.
    OrXor,
}

const TRANSFORMS: [(Transform, u32); 3] = [
    (Transform::None, 0),
    (Transform::Xor, bindings::RXH_XFRM_SYM_XOR),
    (Transform::OrXor, bindings::RXH_XFRM_SYM_OR_XOR),
];

impl Transform {
    fn from_raw(raw: u8) -> Option<Self> {
        let found = TRANSFORMS.into_iter().find(|&(_, bit)| bit == raw.into());
        found.map(|(transform, _)| transform)
    }

    fn raw(self) -> u8 {
        TRANSFORMS[self as usize].1 as u8
    }
}

/// What is to change in a context. The slices have the full size.
pub struct Update<'a> {
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its table, which names only queues that exist.
    pub table: Option<&'a [u32]>,
    /// Its transform, which is [`Transform::None`] unless the driver has [offered] more.
    ///
    /// [offered]: Ops::with_symmetric_rss
    pub transform: Option<Transform>,
}

fn field_bits(fields: Fields) -> u32 {
    let covered = FIELD_BITS.into_iter().zip(fields).filter(|&(_, on)| on);
    covered.map(|(bit, _)| bit).sum()
}

/// The host's random RSS key, which all its interfaces share.
pub fn default_key<const N: usize>() -> [u8; N] {
    const_assert!(N <= bindings::NETDEV_RSS_KEY_LEN as usize);
    let mut key = [0; N];
    // SAFETY: `key` has room for `N` bytes, and the host's key has as many.
    unsafe { bindings::netdev_rss_key_fill(key.as_mut_ptr().cast(), N) };
    key
}

impl<T: Driver> OpsLocked<T> {
    /// Whether the user has set the default context's table, which must then stay as it is.
    pub fn has_custom_rss_table(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::netif_is_rxfh_configured(self.as_raw()) }
    }
}

/// A driver that spreads flows over its queues.
pub trait Rss: Driver {
    /// The bytes in a key.
    const KEY_SIZE: u16;
    /// The entries in a table.
    const TABLE_SIZE: u16;
    /// Whether the hash is Toeplitz. Any other is reported as none that ethtool has a name for.
    const IS_TOEPLITZ: bool;

    /// Copies out a context's key and table, to whichever of the two slices is not empty. Gives
    /// its transform.
    fn read_rss(&self, context: u32, key: &mut [u8], table: &mut [u32]) -> Result<Transform>;

    /// Changes a context, or creates it with defaults for what is not given.
    fn write_rss(
        &self,
        dev: &OpsLocked<Self>,
        context: u32,
        update: Update<'_>,
    ) -> Result<(), Refusal>;

    /// What a context hashes.
    fn hash_fields(&self, context: u32, class: Class) -> Result<Fields>;
}

/// A driver that has further contexts, each with its own choice of fields.
pub trait RssContexts: Rss {
    /// Removes a context that no rule uses. It may be called as the device is unregistered.
    fn remove_rss(&self, context: u32) -> Result;

    /// Changes what a context hashes.
    fn set_hash_fields(&self, context: u32, class: Class, fields: Fields) -> Result<(), Refusal>;
}

/// # Safety
///
/// `start` must be null, or valid and unaliased for `len` items during `'a`.
unsafe fn optional_slice<'a, I>(start: *mut I, len: u16) -> Option<&'a mut [I]> {
    // SAFETY: Guaranteed by the caller.
    (!start.is_null()).then(|| unsafe { slice::from_raw_parts_mut(start, len.into()) })
}

impl<T: Rss> Ops<T> {
    const HASH_FUNCTION: u8 = if T::IS_TOEPLITZ { TOEPLITZ } else { 0 };

    /// Adds the operations of [`Rss`].
    pub const fn with_rss(mut self) -> Self {
        self.0.get_rxfh_key_size = Some(Self::get_rxfh_key_size);
        self.0.get_rxfh_indir_size = Some(Self::get_rxfh_indir_size);
        self.0.get_rxfh = Some(Self::get_rxfh);
        self.0.set_rxfh = Some(Self::set_rxfh);
        self.0.get_rxfh_fields = Some(Self::get_rxfh_fields);
        self
    }

    extern "C" fn get_rxfh_key_size(_dev: *mut bindings::net_device) -> u32 {
        T::KEY_SIZE.into()
    }

    extern "C" fn get_rxfh_indir_size(_dev: *mut bindings::net_device) -> u32 {
        T::TABLE_SIZE.into()
    }

    /// # Safety
    ///
    /// `dev` must be that of a callback, and `key` and `table` null or of the full size.
    unsafe fn read(
        dev: *mut bindings::net_device,
        context: u32,
        key: *mut u8,
        table: *mut u32,
        transform: &mut u8,
    ) -> c_int {
        // SAFETY: Guaranteed by the caller.
        let (dev, key, table) = unsafe {
            (
                OpsLocked::<T>::from_raw(dev),
                optional_slice(key, T::KEY_SIZE).unwrap_or_default(),
                optional_slice(table, T::TABLE_SIZE).unwrap_or_default(),
            )
        };
        from_result(|| {
            *transform = dev.driver().read_rss(context, key, table)?.raw();
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only for `get_rxfh`.
    unsafe extern "C" fn get_rxfh(
        dev: *mut bindings::net_device,
        out: *mut bindings::ethtool_rxfh_param,
    ) -> c_int {
        // SAFETY: By the contract. The core sizes both buffers as the driver says.
        unsafe {
            (*out).hfunc = Self::HASH_FUNCTION;
            Self::read(
                dev,
                DEFAULT_CONTEXT,
                (*out).key,
                (*out).indir,
                &mut (*out).input_xfrm,
            )
        }
    }

    /// # Safety
    ///
    /// Only for `set_rxfh`, or with the arguments of a callback on a context.
    unsafe extern "C" fn set_rxfh(
        dev: *mut bindings::net_device,
        wanted: *mut bindings::ethtool_rxfh_param,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: By the contract. The core sizes both buffers as the driver says.
        let (dev, wanted, key, table) = unsafe {
            (
                OpsLocked::<T>::from_raw(dev),
                &*wanted,
                optional_slice((*wanted).key, T::KEY_SIZE),
                optional_slice((*wanted).indir, T::TABLE_SIZE),
            )
        };
        let allowed = [bindings::ETH_RSS_HASH_NO_CHANGE as u8, Self::HASH_FUNCTION];
        let outcome = if allowed.contains(&wanted.hfunc) {
            let update = Update {
                key: key.as_deref(),
                table: table.as_deref(),
                // The core lets only one transform through, or the value for no change.
                transform: Transform::from_raw(wanted.input_xfrm),
            };
            dev.driver().write_rss(dev, wanted.rss_context, update)
        } else {
            Err(Refusal::new(
                EOPNOTSUPP,
                match T::IS_TOEPLITZ {
                    true => c"the only hash function is Toeplitz",
                    false => c"the hardware has only a hash function of its own",
                },
            ))
        };
        // SAFETY: By the contract.
        unsafe { Refusal::report_errno(outcome, dev, extack) }
    }

    /// # Safety
    ///
    /// Only for `get_rxfh_fields`.
    unsafe extern "C" fn get_rxfh_fields(
        dev: *mut bindings::net_device,
        query: *mut bindings::ethtool_rxfh_fields,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, query) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *query) };
        from_result(|| {
            let flow_type = query.flow_type;
            let class = Class::from_flow_type(flow_type).ok_or_else(|| {
                dev.refuse(EOPNOTSUPP, fmt!("flow_type {flow_type:#x} is not hashed"))
            })?;
            query.data = field_bits(dev.driver().hash_fields(query.rss_context, class)?);
            Ok(0)
        })
    }
}

impl<T: RssContexts> Ops<T> {
    /// Adds the operations of [`RssContexts`] and of [`Rss`].
    pub const fn with_rss_contexts(mut self) -> Self {
        self.0.set_rxfh_fields = Some(Self::set_rxfh_fields);
        self.0.create_rxfh_context = Some(Self::write_rxfh_context);
        self.0.modify_rxfh_context = Some(Self::write_rxfh_context);
        self.0.remove_rxfh_context = Some(Self::remove_rxfh_context);
        self.with_rss()
    }

    /// Offers every [`Transform`].
    pub fn with_symmetric_rss(mut self) -> Self {
        self.0
            .set_supported_input_xfrm(bindings::RXH_XFRM_SYM_XOR | bindings::RXH_XFRM_SYM_OR_XOR);
        self
    }

    /// # Safety
    ///
    /// Only for `create_rxfh_context` and `modify_rxfh_context`.
    unsafe extern "C" fn write_rxfh_context(
        dev: *mut bindings::net_device,
        context: *mut bindings::ethtool_rxfh_context,
        wanted: *const bindings::ethtool_rxfh_param,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: By the contract, and nothing is written through `wanted`. The core's record of
        // the context, which has to learn the driver's defaults, is sized as the driver says.
        unsafe {
            let status = Self::set_rxfh(dev, wanted.cast_mut(), extack);
            if status != 0 {
                return status;
            }
            (*context).hfunc = Self::HASH_FUNCTION;
            let key = bindings::ethtool_rxfh_context_key(context);
            let table = bindings::ethtool_rxfh_context_indir(context);
            Self::read(
                dev,
                (*wanted).rss_context,
                key,
                table,
                &mut (*context).input_xfrm,
            )
        }
    }

    /// # Safety
    ///
    /// Only for `remove_rxfh_context`.
    unsafe extern "C" fn remove_rxfh_context(
        dev: *mut bindings::net_device,
        _record: *mut bindings::ethtool_rxfh_context,
        context: u32,
        _extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: By the contract. Unregistering calls this without the instance lock.
        let dev = unsafe { Interface::<T>::from_raw(dev) };
        from_result(|| dev.driver().remove_rss(context).map(|()| 0))
    }

    /// # Safety
    ///
    /// Only for `set_rxfh_fields`.
    unsafe extern "C" fn set_rxfh_fields(
        dev: *mut bindings::net_device,
        wanted: *const bindings::ethtool_rxfh_fields,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, wanted) = unsafe { (OpsLocked::<T>::from_raw(dev), &*wanted) };
        let fields = FIELD_BITS.map(|bit| wanted.data & bit != 0);
        let outcome = match Class::from_flow_type(wanted.flow_type) {
            None => Err(Refusal::new(
                EOPNOTSUPP,
                c"only IP, TCP and UDP flows are hashed",
            )),
            Some(_) if field_bits(fields) != wanted.data => Err(Refusal::new(
                EOPNOTSUPP,
                c"only IP addresses, ports and the flow label can be hashed",
            )),
            Some(class) => dev
                .driver()
                .set_hash_fields(wanted.rss_context, class, fields),
        };
        // SAFETY: By the contract.
        unsafe { Refusal::report_errno(outcome, dev, extack) }
    }
}
