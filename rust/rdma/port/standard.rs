// SPDX-License-Identifier: GPL-2.0

//! The counters that every InfiniBand port has, in `ports/1/counters`.
//!
//! The core reads them as a performance manager would, with management datagrams (MADs).

use crate::{
    bindings::{self, ib_class_port_info, ib_mad, ib_pma_portcounters, ib_pma_portcounters_ext},
    error::EOPNOTSUPP,
    rdma::{device, Driver},
};
use kernel::prelude::*;

/// Where the attribute starts in the data of a performance MAD.
const ATTRIBUTE_OFFSET: usize = 40;

/// The standard counts data in words of this many bytes.
const WORD: u64 = 4;

/// What a port has done since it was registered. Other standard counters read as zero, except
/// that `link_downed` follows the network device.
pub struct StandardCounters {
    /// Packets sent.
    pub tx_packets: u64,
    /// Bytes sent.
    pub tx_bytes: u64,
    /// Packets that were dropped for want of a link, or as too long.
    pub tx_discards: u64,
    /// Packets received.
    pub rx_packets: u64,
    /// Bytes received.
    pub rx_bytes: u64,
    /// Packets that arrived damaged.
    pub rx_errors: u64,
}

impl StandardCounters {
    fn traffic(&self) -> ib_pma_portcounters_ext {
        ib_pma_portcounters_ext {
            port_xmit_data: (self.tx_bytes / WORD).to_be(),
            port_rcv_data: (self.rx_bytes / WORD).to_be(),
            port_xmit_packets: self.tx_packets.to_be(),
            port_rcv_packets: self.rx_packets.to_be(),
            ..Default::default()
        }
    }

    /// These fields are narrow, and the standard has them stop at their largest value.
    fn errors(&self, link_losses: u32) -> ib_pma_portcounters {
        let narrow = |count| u16::try_from(count).unwrap_or(u16::MAX).to_be();
        ib_pma_portcounters {
            link_downed_counter: link_losses.try_into().unwrap_or(u8::MAX),
            port_rcv_errors: narrow(self.rx_errors),
            port_xmit_discards: narrow(self.tx_discards),
            ..Default::default()
        }
    }
}

fn put<T>(reply: &mut ib_mad, attribute: T) {
    let room = &mut reply.data[ATTRIBUTE_OFFSET..][..size_of::<T>()];
    // SAFETY: `room` has the size of a `T`. No attribute has padding, so it stays initialised.
    unsafe { room.as_mut_ptr().cast::<T>().write_unaligned(attribute) };
}

fn answer<D: Driver>(device: &device::Shared<D>, attribute: u16, reply: &mut ib_mad) -> Result {
    match attribute {
        bindings::PMA_CLASS_PORT_INFO => {
            let class = ib_class_port_info {
                // Traffic has 64 bits, and is not split into unicast and multicast.
                capability_mask: bindings::PMA_EXT_WIDTH_NOIETF,
                ..Default::default()
            };
            put(reply, class);
        }
        bindings::PMA_PORT_COUNTERS => {
            let counters = device.driver.standard_counters()?;
            put(reply, counters.errors(device.netdev.carrier_losses()));
        }
        bindings::PMA_PORT_COUNTERS_EXT => put(reply, device.driver.standard_counters()?.traffic()),
        _ => return Err(EOPNOTSUPP),
    }
    Ok(())
}

/// # Safety
///
/// Only the core may call this, as `process_mad` of a device of `D`.
pub(super) unsafe extern "C" fn process_mad<D: Driver>(
    raw: *mut bindings::ib_device,
    _flags: c_int,
    _port: u32,
    arrival: *const bindings::ib_wc,
    _grh: *const bindings::ib_grh,
    request: *const ib_mad,
    reply: *mut ib_mad,
    _reply_size: *mut usize,
    _pkey_index: *mut u16,
) -> c_int {
    const UNHANDLED: c_int = bindings::ib_mad_result_IB_MAD_RESULT_FAILURE as c_int;
    const ANSWERED: c_int = (bindings::ib_mad_result_IB_MAD_RESULT_SUCCESS
        | bindings::ib_mad_result_IB_MAD_RESULT_REPLY) as c_int;

    // The core also offers each MAD from the wire. RoCE has no performance manager, so those go
    // on to the connection manager untouched, and no peer can read the counters.
    if !arrival.is_null() {
        return UNHANDLED;
    }
    // SAFETY: The core passes a live device, a request, and separate zeroed room for the reply.
    let (device, header, reply) =
        unsafe { (device::shared::<D>(raw), &(*request).mad_hdr, &mut *reply) };
    let is_query = u32::from(header.mgmt_class) == bindings::IB_MGMT_CLASS_PERF_MGMT
        && u32::from(header.method) == bindings::IB_MGMT_METHOD_GET;
    match is_query && answer(device, header.attr_id, reply).is_ok() {
        true => ANSWERED,
        false => UNHANDLED,
    }
}
