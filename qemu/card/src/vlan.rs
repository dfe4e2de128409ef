// SPDX-License-Identifier: MIT

//! The VLAN tags between a frame's addresses and its EtherType (§8.2, §9.1).

use scenic_abi::command::qp::MAX_TAGS;

use crate::net::{ETHERNET_HEADER, ETHERTYPE_SERVICE_VLAN, ETHERTYPE_VLAN, VLAN_ID_MASK, VLAN_TAG};

/// Where the priority stands in a tag's control field.
pub const PRIORITY_SHIFT: u32 = 13;
const FIRST_TYPE: usize = ETHERNET_HEADER - size_of::<u16>();

/// Up to two tags, outermost first. Each is as on the wire: a protocol, then a control field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tags([[u16; 2]; MAX_TAGS]);

impl Tags {
    /// Those of an untagged frame.
    pub const NONE: Self = Self([[0; 2]; MAX_TAGS]);

    /// From pairs of a protocol and a control field, unless there are too many or one is no tag.
    pub fn new(tags: &[[u16; 2]]) -> Option<Self> {
        let mut new = Self::NONE;
        new.0.get_mut(..tags.len())?.copy_from_slice(tags);
        let are_tags = tags.iter().all(|&[protocol, _]| is_tag(protocol));
        are_tags.then_some(new)
    }

    /// The tags of `frame`.
    #[inline]
    pub fn of(frame: &[u8]) -> Self {
        let mut tags = Self::NONE;
        let fields = frame.get(FIRST_TYPE..).unwrap_or_default();
        for (tag, field) in tags.0.iter_mut().zip(fields.chunks_exact(VLAN_TAG)) {
            let protocol = u16::from_be_bytes([field[0], field[1]]);
            if !is_tag(protocol) {
                break;
            }
            *tag = [protocol, u16::from_be_bytes([field[2], field[3]])];
        }
        tags
    }

    /// Each tag's protocol and control field.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = [u16; 2]> {
        self.0
            .into_iter()
            .take_while(|&[protocol, _]| protocol != 0)
    }

    /// The bytes in an Ethernet header that has them.
    #[inline]
    pub fn header_bytes(self) -> usize {
        ETHERNET_HEADER + self.iter().count() * VLAN_TAG
    }

    /// The control field of the outermost tag, which has the frame's priority.
    #[inline]
    pub fn outer(self) -> Option<u16> {
        self.iter().next().map(|[_, control]| control)
    }

    /// The VLAN of the innermost tag.
    pub fn inner_vlan(self) -> Option<u16> {
        self.iter()
            .last()
            .map(|[_, control]| control & VLAN_ID_MASK)
    }

    /// The same VLANs, each with `priority`.
    #[inline]
    pub fn with_priority(mut self, priority: u8) -> Self {
        for [_, control] in self.0.iter_mut().take_while(|[protocol, _]| *protocol != 0) {
            *control = (u16::from(priority) << PRIORITY_SHIFT) | *control & VLAN_ID_MASK;
        }
        self
    }

    /// Whether both lead to one network. A tag for VLAN 0 gives only a priority, and does not count.
    #[inline]
    pub fn are_same_network(self, other: Self) -> bool {
        self == other || self.vlans().eq(other.vlans())
    }

    fn vlans(self) -> impl Iterator<Item = (u16, u16)> {
        self.iter()
            .map(|[protocol, control]| (protocol, control & VLAN_ID_MASK))
            .filter(|&(_, vlan)| vlan != 0)
    }
}

fn is_tag(ether_type: u16) -> bool {
    matches!(ether_type, ETHERTYPE_VLAN | ETHERTYPE_SERVICE_VLAN)
}
