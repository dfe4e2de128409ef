// SPDX-License-Identifier: GPL-2.0

//! Addresses and address handles.

use super::{
    device,
    gid::{self, Gid, Mac},
    object::Object,
    port,
    udata::Udata,
    Driver, Response,
};
use crate::{bindings, log::refuse};
use kernel::{device::Device, error::from_result, prelude::*};

/// Other drivers ignore the bits above these, and UCX sets them.
const FLOW_LABEL_MASK: u32 = (1 << 20) - 1;

/// Where packets go, and how they are marked.
#[derive(Clone, Copy)]
pub struct Address {
    /// The destination's GID.
    pub gid: Gid,
    /// The Ethernet address of the next hop.
    pub mac: Mac,
    /// The place of the source's GID in the port's table.
    pub source_index: u8,
    /// The IPv6 flow label of 20 bits, which also selects the UDP source port unless it is zero.
    pub flow_label: u32,
    /// The IP hop limit.
    pub hop_limit: u8,
    /// The IP traffic class.
    pub traffic_class: u8,
    /// The service level, which is the priority on a VLAN.
    pub service_level: u8,
}

impl Address {
    /// The UDP source port for packets from queue pair `local` to queue pair `remote`.
    pub fn udp_source_port(&self, local: u32, remote: u32) -> u16 {
        // SAFETY: The function only computes.
        unsafe { bindings::rdma_get_udp_sport(self.flow_label, local, remote) }
    }

    pub(super) fn write_to(&self, raw: &mut bindings::rdma_ah_attr) {
        raw.type_ = bindings::rdma_ah_attr_type_RDMA_AH_ATTR_TYPE_ROCE;
        raw.ah_flags = bindings::ib_ah_flags_IB_AH_GRH as u8;
        raw.port_num = port::NUMBER;
        raw.sl = self.service_level;
        raw.grh.dgid.raw = self.gid.octets();
        raw.grh.sgid_index = self.source_index;
        raw.grh.flow_label = self.flow_label;
        raw.grh.hop_limit = self.hop_limit;
        raw.grh.traffic_class = self.traffic_class;
        raw.__bindgen_anon_1.roce.dmac = self.mac;
    }
}

/// An address that the core has resolved, with the GID that packets are sent from.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    /// The address.
    pub address: Address,
    /// The entry that [`Address::source_index`] names.
    pub source: &'a gid::Entry,
}

impl<'a> Path<'a> {
    /// # Safety
    ///
    /// The core must have filled in the source GID of `raw`, and hold it during `'a`.
    pub(super) unsafe fn from_raw(dev: &Device, raw: &'a bindings::rdma_ah_attr) -> Result<Self> {
        if raw.type_ != bindings::rdma_ah_attr_type_RDMA_AH_ATTR_TYPE_ROCE {
            return Err(refuse!(dev, EINVAL, "ah_attr's type is not RoCE"));
        }
        Ok(Self {
            address: Address {
                gid: gid::from_raw(raw.grh.dgid),
                // SAFETY: The type says that this is the member in use.
                mac: unsafe { raw.__bindgen_anon_1.roce.dmac },
                source_index: raw.grh.sgid_index,
                flow_label: raw.grh.flow_label & FLOW_LABEL_MASK,
                hop_limit: raw.grh.hop_limit,
                traffic_class: raw.grh.traffic_class,
                service_level: raw.sl,
            },
            // SAFETY: By the safety requirements.
            source: unsafe { gid::Entry::from_raw(raw.grh.sgid_attr) }?,
        })
    }
}

/// The driver's data of an address handle.
///
/// Handles are created and dropped in any context, so neither may sleep.
pub trait Operations<D: Driver>: Send + Sync + Sized {
    /// What a process gets back for a new handle.
    type Response: Response;

    /// Creates a handle.
    fn create(device: &D, path: Path<'_>) -> Result<Self>;

    /// Describes the new handle to its process.
    fn response(&self) -> Self::Response;

    /// The address that the handle was created with.
    fn address(&self) -> Address;
}

pub(super) type Slot<D> = Object<bindings::ib_ah, <D as Driver>::Ah>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ah = Slot::<D>::SIZE;
    ops.create_ah = Some(create_ah::<D>);
    ops.create_user_ah = Some(create_ah::<D>);
    ops.query_ah = Some(query_ah::<D>);
    ops.destroy_ah = Some(destroy_ah::<D>);
}

/// # Safety
///
/// Only the core may call this, as `create_ah` or `create_user_ah` of a device of `D`.
unsafe extern "C" fn create_ah<D: Driver>(
    raw: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes this call's buffers, and a handle whose device is set.
        let (udata, device) = unsafe { (Udata::new(udata), device::shared::<D>((*raw).device)) };
        udata.request::<()>()?;
        // SAFETY: The core passes resolved attributes.
        let path = unsafe { Path::from_raw(device.dev(), &*(*init).ah_attr) }?;
        let ah = D::Ah::create(&device.driver, path);
        // SAFETY: The core allocated `size_ib_ah` bytes, and calls `destroy_ah`.
        unsafe { Slot::<D>::create(raw, ah, |new| udata.respond(|| new.response())) }
    })
}

/// # Safety
///
/// Only the core may call this, as `query_ah` of a device of `D`.
unsafe extern "C" fn query_ah<D: Driver>(
    raw: *mut bindings::ib_ah,
    out: *mut bindings::rdma_ah_attr,
) -> c_int {
    let mut attributes = pin_init::zeroed();
    // SAFETY: The core passes a live handle.
    let ah = unsafe { Slot::<D>::data(raw) };
    ah.address().write_to(&mut attributes);
    // SAFETY: The core passes room for the answer.
    unsafe { out.write(attributes) };
    0
}

/// # Safety
///
/// Only the core may call this, as `destroy_ah` of a device of `D`.
unsafe extern "C" fn destroy_ah<D: Driver>(raw: *mut bindings::ib_ah, _flags: u32) -> c_int {
    // SAFETY: This is the last use of a handle that `create_ah` initialised.
    unsafe { Slot::<D>::destroy(raw) };
    0
}
