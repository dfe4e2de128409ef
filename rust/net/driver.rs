// SPDX-License-Identifier: GPL-2.0

//! The operations of an Ethernet driver.
//!
//! C header: `include/linux/netdevice.h`

use super::{
    dcb, ethtool, napi, restart,
    skb::SkBuff,
    stats::{LinkStats, RxQueueStats, TxQueueStats},
    timestamp, tx, xdp, Features, Interface, Locked, MacAddress, OpsLocked, Refusal,
};
use crate::{bindings, error::EOPNOTSUPP};
use core::{marker::PhantomData, mem::ManuallyDrop, ptr::NonNull};
use kernel::{
    error::{from_result, to_result, VTABLE_DEFAULT_ERROR},
    prelude::*,
    sync::atomic::{atomic_store, Relaxed},
};

/// An Ethernet driver: the data of one interface, and what the stack asks of it.
#[vtable]
pub trait Driver: Send + Sync + Sized + 'static {
    /// The transmit side of a channel.
    type Transmitter: tx::Transmitter;

    /// The side of a channel that runs in NAPI.
    type Napi: napi::Handler;

    /// The groups of ethtool operations that the driver implements.
    const ETHTOOL: ethtool::Ops<Self>;

    /// The same, with any that only some devices have. They are asked for once.
    fn ethtool_ops(&self) -> ethtool::Ops<Self> {
        Self::ETHTOOL
    }

    /// The operations that replace one channel, if the driver has them. With XDP, they also give
    /// AF_XDP sockets a path without copies.
    const RESTART: Option<restart::Ops<Self>> = None;

    /// If the hardware can split headers from payload, the longest frame that it need not split.
    /// That is also the threshold that the interface starts with. It must never change.
    fn header_split(&self) -> Option<u32> {
        None
    }

    /// The operations of data centre bridging, if this device has it. They are asked for once.
    fn dcb_ops(&self) -> Option<dcb::Ops<Self>> {
        None
    }

    /// Brings the interface up, which includes [`Locked::start_channels`].
    fn open(&self, dev: &Locked<Self>) -> Result;

    /// Takes the interface down. Channels that still run afterwards are stopped and dropped.
    fn stop(&self, dev: &Locked<Self>);

    /// The interface's totals. Must not sleep.
    fn link_stats(&self) -> LinkStats;

    /// The counters of a receive queue since registration, whether or not it is in use.
    fn rx_queue_stats(&self, queue: u32) -> RxQueueStats;

    /// The counters of a transmit queue since registration, whether or not it is in use.
    fn tx_queue_stats(&self, queue: u32) -> TxQueueStats;

    /// Prepares for an MTU within the registered range, which takes effect on success.
    fn change_mtu(&self, _dev: &Locked<Self>, _mtu: u32) -> Result<(), Refusal> {
        Ok(())
    }

    /// Prepares for a valid unicast address, which takes effect on success.
    fn set_address(&self, _dev: &Locked<Self>, _address: MacAddress) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Programs the address filters. The stack tries again after a failure.
    fn set_rx_mode(&self, _dev: &Locked<Self>, _mode: &RxMode<'_>) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Lets the frames of an 802.1Q VLAN in, or no longer.
    fn set_vlan(&self, _dev: &Interface<Self>, _id: u16, _member: bool) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Takes out of `wanted` what cannot be had at present.
    fn fix_features(&self, _dev: &Locked<Self>, _wanted: Features) -> Features {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Prepares for `features`, which take effect on success.
    fn set_features(&self, _dev: &Locked<Self>, _features: Features) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Takes out of `features` what the hardware cannot do for `skb`. Must not sleep.
    fn check_features(&self, _skb: &SkBuff, _features: Features) -> Features {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Which extra transmit queue, counted from zero, is to send `skb`. With none, or one that is
    /// not in use, the stack picks among the queue pairs. Must not sleep.
    fn select_queue(&self, _skb: &SkBuff) -> Option<u32> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Prepares for an XDP program, or for none. On success every channel runs it. A program and an
    /// MTU that do not go together never get this far.
    ///
    /// The stack takes it for granted that a program can be removed, so that cannot be refused.
    fn set_xdp(
        &self,
        _dev: &OpsLocked<Self>,
        _program: Option<&xdp::Program>,
    ) -> Result<(), Refusal> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// A transmit queue has been stopped for too long. Must not sleep.
    fn tx_timeout(&self, _dev: &Interface<Self>, _queue: u32) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Does what [`Device::schedule_work`](super::Device::schedule_work) was called for.
    fn work(&self, _dev: &Locked<Self>) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

/// The frames that an interface is to receive beside those for its own address.
pub struct RxMode<'a> {
    /// Every frame.
    pub promiscuous: bool,
    /// Every multicast frame.
    pub all_multicast: bool,
    /// Further unicast addresses.
    pub unicast: &'a AddressList,
    /// Multicast groups.
    pub multicast: &'a AddressList,
}

/// A list of Ethernet addresses.
///
/// # Invariants
///
/// The list is valid, and nothing changes it while it is borrowed.
#[repr(transparent)]
pub struct AddressList(kernel::types::Opaque<bindings::netdev_hw_addr_list>);

impl AddressList {
    /// The addresses.
    pub fn iter(&self) -> impl Iterator<Item = MacAddress> + '_ {
        // SAFETY: The list is valid by the type invariant.
        let head = unsafe { &raw mut (*self.0.get()).list };
        let mut link = head;
        core::iter::from_fn(move || {
            // SAFETY: `link` is on the list, which does not change.
            let next = unsafe { (*link).next };
            if next == head {
                return None;
            }
            link = next;
            // SAFETY: Every link but the head is that of a `struct netdev_hw_addr`.
            let entry = unsafe { &*kernel::container_of!(link, bindings::netdev_hw_addr, list) };
            entry.addr.first_chunk().copied()
        })
    }
}

/// The C callbacks of driver `T`.
///
/// # Contract
///
/// The stack calls each with a device that belongs to a `Registration<T>` and with valid arguments,
/// under the locks that `Documentation/networking/netdevices.rst` names. Every interface asks for
/// the instance lock. Most control operations then hold both that and the RTNL, and ethtool's hold
/// the RTNL only if they ask for it.
pub(super) struct Callbacks<T>(PhantomData<T>);

/// `Some(callback)` if the driver implements the operation.
macro_rules! optional {
    ($implemented:expr, $callback:expr) => {
        if $implemented {
            Some($callback)
        } else {
            None
        }
    };
}

impl<T: Driver> Callbacks<T> {
    pub(super) const OPS: &'static bindings::net_device_ops = &bindings::net_device_ops {
        ndo_open: Some(Self::open),
        ndo_stop: Some(Self::stop),
        ndo_start_xmit: Some(Self::start_xmit),
        ndo_validate_addr: Some(bindings::eth_validate_addr),
        ndo_get_stats64: Some(Self::get_stats64),
        ndo_change_mtu: Some(Self::change_mtu),
        ndo_set_mac_address: optional!(T::HAS_SET_ADDRESS, Self::set_mac_address),
        ndo_set_rx_mode_async: optional!(T::HAS_SET_RX_MODE, Self::set_rx_mode),
        ndo_vlan_rx_add_vid: optional!(T::HAS_SET_VLAN, Self::set_vlan::<true>),
        ndo_vlan_rx_kill_vid: optional!(T::HAS_SET_VLAN, Self::set_vlan::<false>),
        ndo_fix_features: optional!(T::HAS_FIX_FEATURES, Self::fix_features),
        ndo_set_features: optional!(T::HAS_SET_FEATURES, Self::set_features),
        ndo_features_check: optional!(T::HAS_CHECK_FEATURES, Self::features_check),
        ndo_select_queue: optional!(T::HAS_SELECT_QUEUE, Self::select_queue),
        ndo_bpf: optional!(T::HAS_SET_XDP, Self::bpf),
        ndo_xdp_xmit: optional!(T::HAS_SET_XDP, Self::xdp_xmit),
        ndo_xsk_wakeup: optional!(T::HAS_SET_XDP && T::RESTART.is_some(), Self::xsk_wakeup),
        ndo_hwtstamp_get: Some(timestamp::Callbacks::<T>::get),
        ndo_hwtstamp_set: Some(timestamp::Callbacks::<T>::set),
        ndo_tx_timeout: optional!(T::HAS_TX_TIMEOUT, Self::tx_timeout),
        ndo_work: optional!(T::HAS_WORK, Self::work),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// Only for `ndo_open`.
    unsafe extern "C" fn open(dev: *mut bindings::net_device) -> c_int {
        // SAFETY: By the contract.
        let dev = unsafe { Locked::<T>::from_raw(dev) };
        let opened = dev.driver().open(dev).inspect_err(|_| dev.stop_channels());
        from_result(|| opened.map(|()| 0))
    }

    /// # Safety
    ///
    /// Only for `ndo_stop`.
    unsafe extern "C" fn stop(dev: *mut bindings::net_device) -> c_int {
        // SAFETY: By the contract.
        let dev = unsafe { Locked::<T>::from_raw(dev) };
        dev.driver().stop(dev);
        dev.stop_channels();
        0
    }

    /// # Safety
    ///
    /// Only for `ndo_start_xmit`.
    unsafe extern "C" fn start_xmit(
        skb: *mut bindings::sk_buff,
        dev: *mut bindings::net_device,
    ) -> bindings::netdev_tx_t {
        // SAFETY: By the contract. The stack hands over the buffer, and holds the lock of the queue
        // that the buffer names.
        let outcome = unsafe {
            Interface::<T>::from_raw(dev).transmit(SkBuff::from_raw(NonNull::new_unchecked(skb)))
        };
        match outcome {
            Ok(()) => bindings::netdev_tx_NETDEV_TX_OK,
            Err(skb) => {
                // The stack keeps a buffer that is refused.
                skb.into_raw();
                bindings::netdev_tx_NETDEV_TX_BUSY
            }
        }
    }

    /// # Safety
    ///
    /// Only for `ndo_get_stats64`.
    unsafe extern "C" fn get_stats64(
        dev: *mut bindings::net_device,
        out: *mut bindings::rtnl_link_stats64,
    ) {
        // SAFETY: By the contract.
        let (dev, out) = unsafe { (Interface::<T>::from_raw(dev), &mut *out) };
        dev.driver().link_stats().write(out);
    }

    /// # Safety
    ///
    /// Only for `ndo_change_mtu`.
    unsafe extern "C" fn change_mtu(dev: *mut bindings::net_device, mtu: c_int) -> c_int {
        // SAFETY: By the contract.
        let dev = unsafe { Locked::<T>::from_raw(dev) };
        // The stack has checked the range.
        let mtu = mtu as u32;
        let outcome = dev
            .check_mtu(mtu)
            .and_then(|()| dev.driver().change_mtu(dev, mtu));
        if outcome.is_ok() {
            // SAFETY: The device is valid, and the RTNL excludes other writers.
            unsafe { atomic_store(&raw mut (*dev.as_raw()).mtu, mtu, Relaxed) };
        }
        Refusal::log_errno(outcome, dev)
    }

    /// # Safety
    ///
    /// Only for `ndo_set_mac_address`.
    unsafe extern "C" fn set_mac_address(
        dev: *mut bindings::net_device,
        request: *mut c_void,
    ) -> c_int {
        from_result(|| {
            // SAFETY: By the contract.
            let dev = unsafe { Locked::<T>::from_raw(dev) };
            // SAFETY: By the contract.
            to_result(unsafe { bindings::eth_prepare_mac_addr_change(dev.as_raw(), request) })
                .map_err(|error| dev.refuse(error, fmt!("the address is not a unicast one")))?;
            // SAFETY: `request` is a socket address: a family, then the address.
            let address = unsafe {
                *request
                    .byte_add(size_of::<bindings::sa_family_t>())
                    .cast::<MacAddress>()
            };
            dev.driver().set_address(dev, address)?;
            // SAFETY: By the contract.
            unsafe { bindings::eth_commit_mac_addr_change(dev.as_raw(), request) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only for `ndo_set_rx_mode_async`.
    unsafe extern "C" fn set_rx_mode(
        dev: *mut bindings::net_device,
        unicast: *mut bindings::netdev_hw_addr_list,
        multicast: *mut bindings::netdev_hw_addr_list,
    ) -> c_int {
        // SAFETY: By the contract.
        let (flags, dev) = unsafe { ((*dev).flags, Locked::<T>::from_raw(dev)) };
        // SAFETY: The lists are snapshots that only this call sees.
        let (unicast, multicast) = unsafe { (&*unicast.cast(), &*multicast.cast()) };
        let mode = RxMode {
            promiscuous: flags & bindings::net_device_flags_IFF_PROMISC != 0,
            all_multicast: flags & bindings::net_device_flags_IFF_ALLMULTI != 0,
            unicast,
            multicast,
        };
        from_result(|| dev.driver().set_rx_mode(dev, &mode).map(|()| 0))
    }

    /// # Safety
    ///
    /// Only for `ndo_vlan_rx_add_vid` and `ndo_vlan_rx_kill_vid`.
    unsafe extern "C" fn set_vlan<const MEMBER: bool>(
        dev: *mut bindings::net_device,
        _protocol: bindings::__be16,
        id: u16,
    ) -> c_int {
        // SAFETY: By the contract. Only some callers hold the instance lock.
        let dev = unsafe { Interface::<T>::from_raw(dev) };
        from_result(|| dev.driver().set_vlan(dev, id, MEMBER).map(|()| 0))
    }

    /// # Safety
    ///
    /// Only for `ndo_fix_features`.
    unsafe extern "C" fn fix_features(
        dev: *mut bindings::net_device,
        wanted: bindings::netdev_features_t,
    ) -> bindings::netdev_features_t {
        // SAFETY: By the contract.
        let dev = unsafe { Locked::<T>::from_raw(dev) };
        dev.driver().fix_features(dev, Features(wanted)).0 & wanted
    }

    /// # Safety
    ///
    /// Only for `ndo_set_features`.
    unsafe extern "C" fn set_features(
        dev: *mut bindings::net_device,
        features: bindings::netdev_features_t,
    ) -> c_int {
        // SAFETY: By the contract.
        let dev = unsafe { Locked::<T>::from_raw(dev) };
        from_result(|| {
            dev.driver()
                .set_features(dev, Features(features))
                .map(|()| 0)
        })
    }

    /// # Safety
    ///
    /// Only for `ndo_features_check`.
    unsafe extern "C" fn features_check(
        skb: *mut bindings::sk_buff,
        dev: *mut bindings::net_device,
        features: bindings::netdev_features_t,
    ) -> bindings::netdev_features_t {
        // SAFETY: By the contract. The buffer is only lent, so it is not dropped.
        let (dev, features, skb) = unsafe {
            (
                Interface::<T>::from_raw(dev),
                bindings::vlan_features_check(skb, features),
                ManuallyDrop::new(SkBuff::from_raw(NonNull::new_unchecked(skb))),
            )
        };
        dev.driver().check_features(&skb, Features(features)).0 & features
    }

    /// # Safety
    ///
    /// Only for `ndo_select_queue`.
    unsafe extern "C" fn select_queue(
        raw: *mut bindings::net_device,
        skb: *mut bindings::sk_buff,
        subordinate: *mut bindings::net_device,
    ) -> u16 {
        // SAFETY: By the contract. The buffer is only lent, so it is not dropped.
        let (dev, lent) = unsafe {
            (
                Interface::<T>::from_raw(raw),
                ManuallyDrop::new(SkBuff::from_raw(NonNull::new_unchecked(skb))),
            )
        };
        let pairs = dev.queues();
        let extra = dev.driver().select_queue(&lent);
        let queue = match extra.and_then(|extra| pairs.checked_add(extra)) {
            Some(queue) if queue < dev.transmit_queues() => queue,
            // SAFETY: These are the arguments of this call.
            _ => match unsafe { bindings::netdev_pick_tx(raw, skb, subordinate) }.into() {
                queue if queue < pairs => queue,
                queue => u32::checked_rem(queue, pairs).unwrap_or(0),
            },
        };
        // CAST: A device has at most 65,535 queues.
        queue as u16
    }

    /// # Safety
    ///
    /// Only for `ndo_bpf`.
    unsafe extern "C" fn bpf(
        dev: *mut bindings::net_device,
        request: *mut bindings::netdev_bpf,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, request) = unsafe { (OpsLocked::<T>::from_raw(dev), &*request) };
        if let (bindings::bpf_netdev_command_XDP_SETUP_XSK_POOL, Some(ops)) =
            (request.command, T::RESTART)
        {
            // SAFETY: This is the member that the command uses, and its pool is null or is to be
            // bound.
            let outcome = unsafe {
                let setup = &request.__bindgen_anon_1.xsk;
                dev.set_socket(&ops, setup.queue_id.into(), NonNull::new(setup.pool))
            };
            return from_result(|| outcome.map(|()| 0));
        }
        if request.command != bindings::bpf_netdev_command_XDP_SETUP_PROG {
            let command = request.command;
            return dev
                .refuse(EOPNOTSUPP, fmt!("BPF command {command} is not supported"))
                .to_errno();
        }
        // SAFETY: This is the member that the command uses.
        let setup = unsafe { &request.__bindgen_anon_1.__bindgen_anon_1 };
        // SAFETY: The program is null or a valid XDP program.
        let program = unsafe { setup.prog.cast::<xdp::Program>().as_ref() };
        let prepared = program
            .map_or(Ok(()), |program| program.check_mtu(dev.mtu()))
            .and_then(|()| dev.driver().set_xdp(dev, program));
        let outcome = program.map_or(Ok(()), |_| prepared);
        if outcome.is_ok() {
            dev.install_program(program);
            if let Some(program) = program {
                // SAFETY: Success hands the request's count to the driver, which has taken its own.
                unsafe { bindings::bpf_prog_put(program.as_raw()) };
            }
        }
        // SAFETY: The request's `extack` is null or valid.
        unsafe { Refusal::report_errno(outcome, dev, setup.extack) }
    }

    /// # Safety
    ///
    /// Only for `ndo_xdp_xmit`.
    unsafe extern "C" fn xdp_xmit(
        dev: *mut bindings::net_device,
        count: c_int,
        frames: *mut *mut bindings::xdp_frame,
        flags: u32,
    ) -> c_int {
        // SAFETY: By the contract.
        let dev = unsafe { Interface::<T>::from_raw(dev) };
        if flags & !bindings::XDP_XMIT_FLUSH != 0 {
            return dev
                .refuse(EINVAL, fmt!("XDP transmit flags {flags:#x} are unknown"))
                .to_errno();
        }
        let frames = (0..count as usize).map(|index| {
            // SAFETY: The caller offers `count` frames. It keeps those from the first refused one
            // on, and `transmit_frames` neither drops that one nor asks for more.
            unsafe { xdp::Frame::from_raw(NonNull::new_unchecked(*frames.add(index))) }
        });
        // SAFETY: By the contract, bottom halves are off.
        let sent = unsafe { dev.transmit_frames(frames, flags != 0) };
        from_result(|| sent)
    }

    /// # Safety
    ///
    /// Only for `ndo_xsk_wakeup`.
    unsafe extern "C" fn xsk_wakeup(
        dev: *mut bindings::net_device,
        queue: u32,
        _flags: u32,
    ) -> c_int {
        // SAFETY: By the contract.
        let dev = unsafe { Interface::<T>::from_raw(dev) };
        from_result(|| dev.wake_channel(queue).map(|()| 0))
    }

    /// # Safety
    ///
    /// Only for `ndo_tx_timeout`.
    unsafe extern "C" fn tx_timeout(dev: *mut bindings::net_device, queue: c_uint) {
        // SAFETY: By the contract.
        let dev = unsafe { Interface::<T>::from_raw(dev) };
        dev.driver().tx_timeout(dev, queue);
    }

    /// # Safety
    ///
    /// Only for `ndo_work`.
    unsafe extern "C" fn work(dev: *mut bindings::net_device, _events: c_ulong) {
        // SAFETY: By the contract.
        let dev = unsafe { Locked::<T>::from_raw(dev) };
        dev.driver().work(dev);
    }
}
