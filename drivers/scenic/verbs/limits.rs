// SPDX-License-Identifier: GPL-2.0

//! What the device advertises, from the card's capabilities (§2.3). The numbers of objects are
//! those that processes may have, which leave room for the kernel's.

use super::quota::{for_context, Amounts, Resource};
use crate::hw::{for_processes, Card, Traffic};
use core::num::NonZeroU16;
use kext::rdma::{
    device::{self, Feature, Limits, Version},
    port::{self, Mtu},
};
use scenic_abi::{memory::MAX_PAGE_SHIFT, registers::Features, wqe::MAX_SEGMENTS, Mac, PAGE_SHIFT};

/// A bit for each size of page that a region may have (§7.2).
pub(super) const PAGE_SIZES: u64 = (2 << MAX_PAGE_SHIFT) - (1 << PAGE_SHIFT);

/// Address handles take only host memory. The verbs report limits as signed numbers.
const AHS: u32 = i32::MAX.unsigned_abs();

/// An address vector names its source GID in one byte.
const MAX_GIDS: u16 = 1 << u8::BITS;

/// About 134 ms. The connection manager adds this to the timeouts of peers.
const ACK_DELAY: u8 = 15;

/// The clock counts nanoseconds.
const CLOCK_KHZ: u32 = 1_000_000;

/// The modified EUI-64 of an Ethernet address.
fn guid([a, b, c, d, e, f]: Mac) -> [u8; 8] {
    const LOCALLY_ADMINISTERED: u8 = 0x02;
    [a ^ LOCALLY_ADMINISTERED, b, c, 0xff, 0xfe, d, e, f]
}

/// The multicast groups that processes may have between them.
pub(super) fn multicast_groups(card: &Card) -> u32 {
    for_processes(card.caps().multicast_groups)
}

/// The QPs that they may have in one group.
pub(super) fn multicast_members(card: &Card) -> u32 {
    for_processes(card.caps().multicast_members)
}

fn features(card: &Card) -> device::Features {
    let mut features = Feature::RnrNak | Feature::MemoryManagement;
    if card.has(Features::WINDOWS) {
        features |= Feature::Windows | Feature::Windows2B;
    }
    if card.has(Features::FLUSH) {
        features |= Feature::FlushGlobal | Feature::AtomicWrite;
    }
    features
}

pub(super) fn of(card: &Card) -> Limits {
    let (identity, caps) = (card.identity(), card.caps());
    let share = Amounts::of_processes(card);
    // Regions and windows share the keys.
    let keys = share.get(Resource::Keys);
    // A program takes this for what it may join by itself.
    let (groups, members) = (for_context(multicast_groups(card)), multicast_members(card));
    let vectors = card.vectors().len().try_into().unwrap_or(u16::MAX);
    Limits {
        description: c"SCENIC RoCEv2 SmartNIC",
        kind: c"SCENIC",
        guid: guid(identity.mac),
        firmware: Version {
            major: identity.firmware.major,
            minor: identity.firmware.minor,
            patch: 0,
        },
        features: features(card),
        port: port::Limits {
            gids: u16::try_from(caps.gids).map_or(MAX_GIDS, |gids| gids.min(MAX_GIDS)),
            mtu: Mtu::Bytes4096,
            message_size: caps.message_size,
        },
        completion_vectors: NonZeroU16::new(vectors).unwrap_or(NonZeroU16::MIN),
        pds: share.get(Resource::Pds),
        qps: share.get(Resource::Qps),
        qp_requests: caps.work_depth,
        send_sges: MAX_SEGMENTS,
        receive_sges: MAX_SEGMENTS,
        read_depth: caps.reads_in_flight.try_into().unwrap_or(u8::MAX),
        atomics: card.has(Features::ATOMICS),
        ack_delay: ACK_DELAY,
        cqs: share.get(Resource::Cqs),
        cq_entries: caps.completion_depth,
        clock_khz: if card.has(Features::CLOCK) {
            CLOCK_KHZ
        } else {
            0
        },
        moderation_count: u16::MAX,
        moderation_period: u16::MAX,
        srqs: share.get(Resource::Srqs),
        srq_requests: caps.work_depth,
        mrs: keys,
        mr_size: u64::from(card.max_translations(Traffic::UserRdma)) << MAX_PAGE_SHIFT,
        page_sizes: PAGE_SIZES,
        fast_registration_pages: caps.fast_region_pages,
        mws: if card.has(Features::WINDOWS) { keys } else { 0 },
        ahs: AHS,
        multicast_groups: groups,
        multicast_members: members,
        multicast_attachments: groups.saturating_mul(members),
    }
}
