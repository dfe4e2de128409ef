// SPDX-License-Identifier: GPL-2.0

//! The one port of a device. Its state, MTU and speed follow its network device.

use super::{device, Driver};
use crate::bindings;
use kernel::{error::from_result, prelude::*};

mod standard;

pub use standard::StandardCounters;

/// The number of the port.
pub const NUMBER: u32 = 1;

/// The only partition key: full membership of the default partition.
pub const PARTITION_KEY: u16 = bindings::IB_DEFAULT_PKEY_FULL as u16;

c_enum! {
    /// The largest payload of a packet.
    pub enum Mtu {
        /// 256 bytes.
        Bytes256 = ib_mtu_IB_MTU_256,
        /// 512 bytes.
        Bytes512 = ib_mtu_IB_MTU_512,
        /// 1,024 bytes.
        Bytes1024 = ib_mtu_IB_MTU_1024,
        /// 2,048 bytes.
        Bytes2048 = ib_mtu_IB_MTU_2048,
        /// 4,096 bytes.
        Bytes4096 = ib_mtu_IB_MTU_4096,
    }
}

impl Mtu {
    /// The size in bytes.
    pub fn bytes(self) -> u32 {
        128 << self as u32
    }

    /// The largest whose packets fit a network device's MTU, or else the smallest.
    pub fn fitting(link_mtu: u32) -> Self {
        // SAFETY: The function only computes.
        let raw = unsafe { bindings::iboe_get_mtu(link_mtu.try_into().unwrap_or(c_int::MAX)) };
        raw.try_into().unwrap_or(Self::Bytes256)
    }
}

/// What a port can do.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The entries in its GID table.
    pub gids: u16,
    /// Its largest MTU.
    pub mtu: Mtu,
    /// The bytes in its largest message.
    pub message_size: u32,
}

/// The largest path MTU that the port allows at present.
pub(super) fn active_mtu<D: Driver>(device: &device::Shared<D>) -> Mtu {
    let (most, fitting) = (device.limits.port.mtu, Mtu::fitting(device.netdev.mtu()));
    core::cmp::min_by_key(most, fitting, |mtu| mtu.bytes())
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.get_port_immutable = Some(get_port_immutable::<D>);
    ops.query_port = Some(query_port::<D>);
    ops.query_pkey = Some(query_pkey);
    ops.get_link_layer = Some(get_link_layer);
    if !D::COUNTERS.is_empty() {
        ops.alloc_hw_port_stats = Some(alloc_hw_port_stats::<D>);
        ops.get_hw_stats = Some(get_hw_stats::<D>);
    }
    if D::HAS_STANDARD_COUNTERS {
        ops.process_mad = Some(standard::process_mad::<D>);
    }
}

/// # Safety
///
/// Only the core may call this, as `get_port_immutable` of a device of `D`.
unsafe extern "C" fn get_port_immutable<D: Driver>(
    raw: *mut bindings::ib_device,
    _port: u32,
    out: *mut bindings::ib_port_immutable,
) -> c_int {
    // SAFETY: The core passes a live device.
    let limits = unsafe { device::shared::<D>(raw) }.limits.port;
    let immutable = bindings::ib_port_immutable {
        pkey_tbl_len: 1,
        gid_tbl_len: limits.gids.into(),
        core_cap_flags: bindings::RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
        max_mad_size: bindings::IB_MGMT_MAD_SIZE,
    };
    // SAFETY: The core passes room for the answer.
    unsafe { out.write(immutable) };
    0
}

/// # Safety
///
/// Only the core may call this, as `query_port` of a device of `D`.
unsafe extern "C" fn query_port<D: Driver>(
    raw: *mut bindings::ib_device,
    port: u32,
    out: *mut bindings::ib_port_attr,
) -> c_int {
    // SAFETY: The core passes a live device, and zeroed room for the answer.
    let (shared, out) = unsafe { (device::shared::<D>(raw), &mut *out) };
    let (limits, netdev) = (shared.limits.port, &shared.netdev);
    (out.state, out.phys_state) = match (netdev.is_running(), netdev.has_carrier()) {
        (true, true) => (
            bindings::ib_port_state_IB_PORT_ACTIVE,
            bindings::ib_port_phys_state_IB_PORT_PHYS_STATE_LINK_UP as u8,
        ),
        (true, false) => (
            bindings::ib_port_state_IB_PORT_DOWN,
            bindings::ib_port_phys_state_IB_PORT_PHYS_STATE_POLLING as u8,
        ),
        (false, _) => (
            bindings::ib_port_state_IB_PORT_DOWN,
            bindings::ib_port_phys_state_IB_PORT_PHYS_STATE_DISABLED as u8,
        ),
    };
    out.phys_mtu = netdev.mtu();
    out.max_mtu = limits.mtu as u32;
    out.active_mtu = active_mtu(shared) as u32;
    out.max_msg_sz = limits.message_size;
    out.gid_tbl_len = limits.gids.into();
    out.pkey_tbl_len = 1;
    out.max_vl_num = 1;
    out.port_cap_flags = bindings::ib_port_capability_mask_bits_IB_PORT_CM_SUP;
    out.set_ip_gids(1);
    // An interface that is being unregistered has no speed. That must not be an error, since the
    // core would fail a registration without waiting for its own work on the GID table.
    out.active_speed = bindings::ib_port_speed_IB_SPEED_SDR as u16;
    out.active_width = bindings::ib_port_width_IB_WIDTH_1X as u8;
    // SAFETY: The device is valid. This takes RTNL, which the core does not hold here.
    unsafe { bindings::ib_get_eth_speed(raw, port, &mut out.active_speed, &mut out.active_width) };
    0
}

/// # Safety
///
/// `out` must be valid for writes.
unsafe extern "C" fn query_pkey(
    _: *mut bindings::ib_device,
    _port: u32,
    index: u16,
    out: *mut u16,
) -> c_int {
    if index != 0 {
        return EINVAL.to_errno();
    }
    // SAFETY: By the safety requirements.
    unsafe { out.write(PARTITION_KEY) };
    0
}

extern "C" fn get_link_layer(_: *mut bindings::ib_device, _port: u32) -> bindings::rdma_link_layer {
    bindings::rdma_link_layer_IB_LINK_LAYER_ETHERNET
}

/// Describes the counters that `driver` has to the core.
pub(super) fn describe_counters<D: Driver>(driver: &D) -> Result<KVec<bindings::rdma_stat_desc>> {
    let mut descriptions = KVec::with_capacity(D::COUNTERS.len(), GFP_KERNEL)?;
    let names = D::COUNTERS.iter().enumerate();
    for (_, name) in names.filter(|&(index, _)| driver.has_counter(index)) {
        let description = bindings::rdma_stat_desc {
            name: name.as_char_ptr(),
            ..Default::default()
        };
        descriptions.push(description, GFP_KERNEL)?;
    }
    Ok(descriptions)
}

/// # Safety
///
/// Only the core may call this, as `alloc_hw_port_stats` of a device of `D`.
unsafe extern "C" fn alloc_hw_port_stats<D: Driver>(
    raw: *mut bindings::ib_device,
    _port: u32,
) -> *mut bindings::rdma_hw_stats {
    // SAFETY: The core passes a live device.
    let counters = &unsafe { device::shared::<D>(raw) }.counters;
    let Ok(count) = counters.len().try_into() else {
        return core::ptr::null_mut();
    };
    let lifespan = bindings::RDMA_HW_STATS_DEFAULT_LIFESPAN as c_ulong;
    // SAFETY: The core reads the descriptions only until the device is unregistered.
    unsafe { bindings::rdma_alloc_hw_stats_struct(counters.as_ptr(), count, lifespan) }
}

/// # Safety
///
/// Only the core may call this, as `get_hw_stats` of a device of `D`.
unsafe extern "C" fn get_hw_stats<D: Driver>(
    raw: *mut bindings::ib_device,
    stats: *mut bindings::rdma_hw_stats,
    _port: u32,
    _index: c_int,
) -> c_int {
    // SAFETY: The core passes a live device. It holds the lock of `stats`, which
    // `alloc_hw_port_stats` made with a value for each counter.
    let (device, values, count) = unsafe {
        let (shared, values) = (device::shared::<D>(raw), (&raw mut (*stats).value).cast());
        let values = core::slice::from_raw_parts_mut(values, shared.counters.len());
        (&shared.driver, values, (*stats).num_counters)
    };
    from_result(|| device.read_counters(values).map(|()| count))
}
