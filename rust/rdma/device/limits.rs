// SPDX-License-Identifier: GPL-2.0

//! What a device can do.

use crate::{
    bindings,
    rdma::{mr, mw, port, srq, Driver},
    series::DeviceLimit,
};
use core::num::NonZeroU16;
use kernel::{impl_flags, page::PAGE_SIZE, pci, prelude::*};

impl_flags!(
    /// A set of [`Feature`]s.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Features(u64);

    /// An optional ability of a device.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Feature {
        /// It tells a requester when no receive is posted.
        RnrNak = bindings::ib_device_cap_flags_IB_DEVICE_RC_RNR_NAK_GEN as u64,
        /// Fast registration, and local and remote invalidation.
        MemoryManagement = bindings::ib_device_cap_flags_IB_DEVICE_MEM_MGT_EXTENSIONS as u64,
        /// Memory windows of type 1.
        Windows = bindings::ib_device_cap_flags_IB_DEVICE_MEM_WINDOW as u64,
        /// Memory windows of type 2, checked by queue pair and domain.
        Windows2B = bindings::ib_device_cap_flags_IB_DEVICE_MEM_WINDOW_TYPE_2B as u64,
        /// Flushing a peer's writes until they are visible.
        FlushGlobal = bindings::ib_device_cap_flags_IB_DEVICE_FLUSH_GLOBAL as u64,
        /// Writing eight bytes atomically.
        AtomicWrite = bindings::ib_device_cap_flags_IB_DEVICE_ATOMIC_WRITE as u64,
    }
);

/// The version of a device's firmware.
#[derive(Clone, Copy)]
pub struct Version {
    /// The first number.
    pub major: u16,
    /// The second.
    pub minor: u16,
    /// The third.
    pub patch: u16,
}

/// The identity and the limits of a device.
#[derive(Clone, Copy)]
pub struct Limits {
    /// What it is, in a few words.
    pub description: &'static CStr,
    /// Its family of adapters, in one word.
    pub kind: &'static CStr,
    /// Its EUI-64.
    pub guid: [u8; 8],
    /// Its firmware.
    pub firmware: Version,
    /// Its optional abilities.
    pub features: Features,
    /// Its port.
    pub port: port::Limits,
    /// Completion vectors. The core divides by their number.
    pub completion_vectors: NonZeroU16,
    /// Protection domains.
    pub pds: u32,
    /// Queue pairs.
    pub qps: u32,
    /// Requests in either queue of a queue pair.
    pub qp_requests: u32,
    /// Entries in the gather list of a send, or the scatter list of a read.
    pub send_sges: u32,
    /// Entries in the scatter list of a receive.
    pub receive_sges: u32,
    /// Reads and atomics in progress on a queue pair, in each direction.
    pub read_depth: u8,
    /// Whether it has atomics, which are atomic among its own operations.
    pub atomics: bool,
    /// It acknowledges within 4.096 µs times two to this power.
    pub ack_delay: u8,
    /// The rate of the 64-bit clock with which it can stamp completions, or zero.
    pub clock_khz: u32,
    /// Completion queues.
    pub cqs: u32,
    /// Completions in each.
    pub cq_entries: u32,
    /// The largest count that moderation takes.
    pub moderation_count: u16,
    /// The longest time that moderation takes, in microseconds.
    pub moderation_period: u16,
    /// Shared receive queues.
    pub srqs: u32,
    /// Requests in each.
    pub srq_requests: u32,
    /// Memory regions.
    pub mrs: u32,
    /// Bytes in each.
    pub mr_size: u64,
    /// A bit for each page size that a region may have. One must be no larger than a CPU page.
    pub page_sizes: u64,
    /// Pages in a fast registration, at least 16. [`Self::mr_size`] must hold as many.
    pub fast_registration_pages: u32,
    /// Memory windows.
    pub mws: u32,
    /// Address handles.
    pub ahs: u32,
    /// Multicast groups.
    pub multicast_groups: u32,
    /// Queue pairs in each.
    pub multicast_members: u32,
    /// Memberships of all groups together.
    pub multicast_attachments: u32,
}

/// With smaller regions, SRP needs more of them for one command than it has room to describe.
const MIN_FAST_PAGES: u64 = 16;

/// The verbs report limits as signed numbers.
fn reported(limit: u32) -> DeviceLimit {
    limit.min(i32::MAX.unsigned_abs()) as DeviceLimit
}

impl Limits {
    /// Takes away what `D` does not implement, and refuses limits that are too low for consumers.
    pub(super) fn checked<D: Driver>(mut self) -> Result<Self> {
        if !<D::Srq as srq::Operations<D>>::IS_SUPPORTED {
            self.srqs = 0;
        }
        if !<D::Mw as mw::Operations<D>>::IS_SUPPORTED {
            self.mws = 0;
            self.features &= !(Feature::Windows | Feature::Windows2B);
        }
        if !<D::Mr as mr::Operations<D>>::HAS_ALLOC {
            self.features &= !Feature::MemoryManagement;
        }
        // The core rounds up in `unsigned int` when it divides by this.
        self.send_sges = self.send_sges.min(u16::MAX.into());
        // The core divides by this even for a device that cannot register, if it is told to. RTRS
        // keeps it in an `int`.
        self.fast_registration_pages = self.fast_registration_pages.clamp(1, u16::MAX.into());
        // SRP doubles the smallest size in 32 bits, and divides by the result.
        let has_small_pages = self.page_sizes & (2 * PAGE_SIZE as u64 - 1) != 0;
        let pages = u64::from(self.fast_registration_pages).min(self.mr_size / PAGE_SIZE as u64);
        let registers =
            pages >= MIN_FAST_PAGES || !self.features.contains(Feature::MemoryManagement);
        let divisors = [
            self.send_sges,
            self.receive_sges,
            self.qp_requests,
            self.cq_entries,
        ];
        match registers && !divisors.contains(&0) && has_small_pages && self.port.gids != 0 {
            true => Ok(self),
            false => Err(EINVAL),
        }
    }

    pub(super) fn write_to(&self, pci: &pci::Device, raw: &mut bindings::ib_device_attr) {
        let Version {
            major,
            minor,
            patch,
        } = self.firmware;
        raw.fw_ver = (u64::from(major) << 32) | (u64::from(minor) << 16) | u64::from(patch);
        raw.sys_image_guid = u64::from_ne_bytes(self.guid);
        raw.vendor_id = pci.vendor_id().as_raw().into();
        raw.vendor_part_id = pci.device_id().into();
        raw.hw_ver = pci.revision_id().into();
        let always = bindings::ib_device_cap_flags_IB_DEVICE_SYS_IMAGE_GUID
            | bindings::ib_device_cap_flags_IB_DEVICE_PORT_ACTIVE_EVENT;
        raw.device_cap_flags = u64::from(self.features) | always as u64;
        raw.max_pkeys = 1;
        raw.max_pd = reported(self.pds);
        raw.max_ah = reported(self.ahs);
        raw.max_mr = reported(self.mrs);
        raw.max_mw = reported(self.mws);
        raw.max_mr_size = self.mr_size;
        raw.page_size_cap = self.page_sizes;
        raw.max_fast_reg_page_list_len = self.fast_registration_pages;
        raw.max_mcast_grp = reported(self.multicast_groups);
        raw.max_mcast_qp_attach = reported(self.multicast_members);
        raw.max_total_mcast_qp_attach = reported(self.multicast_attachments);
        self.write_queues(raw);
    }

    fn write_queues(&self, raw: &mut bindings::ib_device_attr) {
        raw.max_qp = reported(self.qps);
        raw.max_qp_wr = reported(self.qp_requests);
        raw.max_send_sge = reported(self.send_sges);
        raw.max_sge_rd = reported(self.send_sges);
        raw.max_recv_sge = reported(self.receive_sges);
        raw.max_qp_rd_atom = self.read_depth.into();
        raw.max_qp_init_rd_atom = self.read_depth.into();
        raw.max_res_rd_atom = reported(self.qps.saturating_mul(self.read_depth.into()));
        if self.atomics {
            raw.atomic_cap = bindings::ib_atomic_cap_IB_ATOMIC_HCA;
        }
        raw.local_ca_ack_delay = self.ack_delay;
        raw.hca_core_clock = self.clock_khz.into();
        raw.timestamp_mask = if self.clock_khz == 0 { 0 } else { u64::MAX };
        raw.max_cq = reported(self.cqs);
        raw.max_cqe = reported(self.cq_entries);
        raw.cq_caps.max_cq_moderation_count = self.moderation_count;
        raw.cq_caps.max_cq_moderation_period = self.moderation_period;
        if self.srqs != 0 {
            raw.max_srq = reported(self.srqs);
            raw.max_srq_wr = reported(self.srq_requests);
            raw.max_srq_sge = reported(self.receive_sges);
        }
    }
}
