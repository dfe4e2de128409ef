// SPDX-License-Identifier: MIT

//! A frame's way from the wire to a receive queue (§10.3).

use scenic_abi::command::ethernet::PortFlags;

use super::coalesce::Coalescer;
use super::delivery::{RxFrame, RxMetadata, RxPath};
use super::filter::Filter;
use super::headers::ADDRESSES_SIZE;
use super::packet::Packet;
use super::steering::Steering;
use crate::net::VLAN_TAG;
use crate::Time;

pub struct Receiver {
    pub filter: Filter,
    pub steering: Steering,
    pub coalescer: Coalescer,
    /// Where a frame is put without its tag.
    untagged: Vec<u8>,
}

impl Receiver {
    pub fn new(filter: Filter) -> Self {
        Self {
            filter,
            steering: Steering::default(),
            coalescer: Coalescer::default(),
            untagged: Vec::new(),
        }
    }

    pub fn receive(&mut self, frame: &[u8], now: Time, delivery: &mut RxPath) {
        let counters = &mut *delivery.counters;
        if !self.filter.fits(frame) {
            counters.rx_oversize += 1;
            return;
        }
        let Some(mut packet) = Packet::parse(frame) else {
            counters.rx_undersize += 1;
            return;
        };
        let route = self
            .filter
            .accepts(&packet)
            .then(|| self.steering.route(&packet));
        let Some(route) = route.flatten() else {
            counters.rx_filtered += 1;
            return;
        };

        let flags = self.filter.flags;
        let stripped_tag = packet
            .vlan_tci
            .filter(|_| flags.contains(PortFlags::STRIP_VLAN));
        if stripped_tag.is_some() {
            frame[..ADDRESSES_SIZE].clone_into(&mut self.untagged);
            self.untagged.extend(&frame[ADDRESSES_SIZE + VLAN_TAG..]);
            let Some(untagged) = Packet::parse(&self.untagged) else {
                counters.rx_undersize += 1;
                return;
            };
            packet = untagged;
        }

        let metadata = RxMetadata {
            route,
            stripped_tag,
            arrival: now,
        };
        if flags.contains(PortFlags::COALESCE) {
            self.coalescer.receive(&packet, metadata, delivery);
        } else {
            self.coalescer.flush(delivery);
            delivery.deliver(RxFrame::Single(&packet), metadata);
        }
    }
}
