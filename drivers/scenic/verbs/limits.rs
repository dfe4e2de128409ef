// SPDX-License-Identifier: GPL-2.0

//! What the device advertises, from the card's capabilities (§2.3).

use crate::core::Card;
use kext::rdma::{
    device::{Feature, Limits, Version},
    port::{self, Mtu},
};
use scenic_abi::{memory::MAX_PAGE_SHIFT, wqe::MAX_SEGMENTS, Mac, PAGE_SHIFT};

/// Protection domains. The card takes any number, so this only sizes their allocator.
pub(super) const PDS: u32 = 1 << 16;

/// A bit for each size of page that a region may have (§7.2).
pub(super) const PAGE_SIZES: u64 = (2 << MAX_PAGE_SHIFT) - (1 << PAGE_SHIFT);

/// Address handles take only host memory. The verbs report limits as signed numbers.
const AHS: u32 = i32::MAX.unsigned_abs();

/// An address vector names its source GID in one byte.
const MAX_GIDS: u16 = 1 << u8::BITS;

/// About 134 ms. The connection manager adds this to the timeouts of peers.
const ACK_DELAY: u8 = 15;

/// The modified EUI-64 of an Ethernet address.
fn guid([a, b, c, d, e, f]: Mac) -> [u8; 8] {
    const LOCALLY_ADMINISTERED: u8 = 0x02;
    [a ^ LOCALLY_ADMINISTERED, b, c, 0xff, 0xfe, d, e, f]
}

pub(super) fn of(card: &Card) -> Limits {
    let (identity, caps) = (card.identity(), card.caps());
    // Regions and windows share the keys, and index 0 is none.
    let keys = caps.keys.saturating_sub(1);
    Limits {
        description: c"SCENIC RoCEv2 SmartNIC",
        guid: guid(identity.mac),
        firmware: Version {
            major: identity.firmware.major,
            minor: identity.firmware.minor,
            patch: 0,
        },
        features: Feature::RnrNak
            | Feature::MemoryManagement
            | Feature::Windows
            | Feature::Windows2B
            | Feature::FlushGlobal
            | Feature::AtomicWrite,
        port: port::Limits {
            gids: u16::try_from(caps.gids).map_or(MAX_GIDS, |gids| gids.min(MAX_GIDS)),
            mtu: Mtu::Bytes4096,
            message_size: caps.message_size,
        },
        completion_vectors: card.vectors().len().try_into().unwrap_or(u16::MAX),
        pds: PDS,
        qps: caps.qps,
        qp_requests: caps.work_depth,
        send_sges: MAX_SEGMENTS,
        receive_sges: MAX_SEGMENTS,
        read_depth: caps.reads_in_flight.try_into().unwrap_or(u8::MAX),
        atomics: true,
        ack_delay: ACK_DELAY,
        cqs: card.rdma_cqs(),
        cq_entries: caps.completion_depth,
        moderation_count: u16::MAX,
        moderation_period: u16::MAX,
        srqs: caps.srqs,
        srq_requests: caps.work_depth,
        mrs: keys,
        mr_size: u64::from(caps.translation_pages) << MAX_PAGE_SHIFT,
        page_sizes: PAGE_SIZES,
        fast_registration_pages: caps.fast_region_pages,
        mws: keys,
        ahs: AHS,
        multicast_groups: caps.multicast_groups,
        multicast_members: caps.multicast_members,
        multicast_attachments: caps.multicast_groups.saturating_mul(caps.multicast_members),
    }
}
