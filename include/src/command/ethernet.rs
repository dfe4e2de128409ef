// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Commands on the Ethernet port, its filters and its steering (§10).

use crate::{Gid, Mac};

/// The most channels that any card has.
pub const MAX_CHANNELS: usize = 128;
/// The addresses that [`SetAddressFilter`] holds.
pub const FILTER_ADDRESSES: usize = 64;
/// The bytes in an RSS key.
pub const RSS_KEY_SIZE: usize = 40;
/// The entries in an RSS table.
pub const RSS_TABLE_SIZE: usize = 512;
/// The RSS context of frames that match no flow rule.
pub const DEFAULT_RSS_CONTEXT: u32 = 0;
/// The most bytes in a coalesced frame, from its first IP header on.
pub const MAX_COALESCED_SIZE: u32 = 65535;

flags! {
    /// Options of the port.
    pub struct PortFlags: u16 {
        /// Accept every destination address.
        PROMISCUOUS = 0,
        /// Accept every multicast address.
        ALL_MULTICAST = 1,
        /// Drop tagged frames whose VLAN is not in the filter.
        FILTER_VLANS = 2,
        /// Move a frame's 802.1Q tag into its completion.
        STRIP_VLAN = 3,
        /// Join consecutive TCP segments.
        COALESCE = 4,
        /// Turn the Ethernet QPs' frames back to them, in place of the wire's.
        LOOPBACK = 5,
        /// Stop sending when an 802.3x PAUSE frame asks.
        OBEY_PAUSE = 6,
        /// Let frames cross the wire, and let the transport loop them back.
        ENABLED = 7,
    }
}

codes! {
    /// The link's forward error correction.
    pub enum Fec: u8 {
        /// The card chooses, which gives Reed-Solomon.
        Auto = 0,
        /// None.
        Off = 1,
        /// Reed-Solomon.
        ReedSolomon = 2,
    }
}

layout! {
    /// Sets up the port.
    pub struct SetPort: 16 {
        /// Its own address.
        pub mac: Mac,
        /// Its options.
        pub flags: PortFlags,
        /// The largest payload of a frame, in bytes.
        pub mtu: u32,
        /// A [`Fec`].
        pub fec: u8,
        /// Zero.
        pub reserved: [u8; 3],
    }
}

layout! {
    /// Says in one step which Ethernet QP receives for each channel.
    pub struct SetChannels: 260 {
        /// The number of channels. With none, the port accepts no Ethernet frame.
        pub count: u32,
        /// Each channel's QP, counted from [`FIRST_ETHERNET_QP`](super::qp::FIRST_ETHERNET_QP).
        pub qps: [u16; MAX_CHANNELS],
    }
}

layout! {
    /// Replaces the unicast and multicast addresses that the port accepts beside its own.
    pub struct SetAddressFilter: 388 {
        /// The number of addresses.
        pub count: u32,
        /// The addresses.
        pub addresses: [Mac; FILTER_ADDRESSES],
    }
}

layout! {
    /// Replaces the VLANs that the port accepts.
    pub struct SetVlanFilter: 512 {
        /// Bit `n % 8` of byte `n / 8` accepts VLAN `n`.
        pub vlans: [u8; 512],
    }
}

flags! {
    /// The fields that a hash covers, in the order in which it takes them.
    pub struct HashFields: u8 {
        /// The source IP address.
        SOURCE_ADDRESS = 0,
        /// The destination IP address.
        DESTINATION_ADDRESS = 1,
        /// The source port.
        SOURCE_PORT = 2,
        /// The destination port.
        DESTINATION_PORT = 3,
        /// The IPv6 flow label.
        FLOW_LABEL = 4,
    }
}

impl HashFields {
    /// Both addresses.
    pub const ADDRESSES: Self = Self(Self::SOURCE_ADDRESS.0 | Self::DESTINATION_ADDRESS.0);
    /// Both ports.
    pub const PORTS: Self = Self(Self::SOURCE_PORT.0 | Self::DESTINATION_PORT.0);
}

codes! {
    /// What is hashed in place of a source and its destination, so that both directions agree.
    pub enum HashTransform: u8 {
        /// They are hashed as they are.
        None = 0,
        /// Their exclusive or, twice.
        Xor = 1,
        /// Their or, and then their exclusive or.
        OrXor = 2,
    }
}

codes! {
    /// The kinds of packet that are hashed, as indices of [`SetRss::fields`].
    pub enum HashClass: u8 {
        /// IPv4 that is none of the others, and every IPv4 fragment.
        Ipv4 = 0,
        /// TCP over IPv4.
        Tcp4 = 1,
        /// UDP over IPv4.
        Udp4 = 2,
        /// IPv6 that is none of the others, and every IPv6 fragment.
        Ipv6 = 3,
        /// TCP over IPv6.
        Tcp6 = 4,
        /// UDP over IPv6.
        Udp6 = 5,
    }
}

layout! {
    /// Creates or replaces an RSS context. The object is the context's number.
    pub struct SetRss: 560 {
        /// The Toeplitz key.
        pub key: [u8; RSS_KEY_SIZE],
        /// What to hash, for each [`HashClass`].
        pub fields: [HashFields; 6],
        /// A [`HashTransform`].
        pub transform: u8,
        /// Zero.
        pub reserved: u8,
        /// The channel for each value of the hash's low nine bits.
        pub table: [u8; RSS_TABLE_SIZE],
    }
}

layout! {
    /// Removes an RSS context that no flow rule uses.
    pub struct ClearRss: 0 {}
}

layout! {
    /// The fields of a frame that a rule can match, all in wire order. What it lacks is zero.
    pub struct FlowFields: 56 {
        /// The source IP address. An IPv4 one fills the first four bytes.
        pub source_address: Gid,
        /// The destination IP address, likewise.
        pub destination_address: Gid,
        /// The destination Ethernet address.
        pub destination_mac: Mac,
        /// The source Ethernet address.
        pub source_mac: Mac,
        /// The EtherType after any 802.1Q tag.
        pub ether_type: [u8; 2],
        /// The 802.1Q tag.
        pub vlan_tci: [u8; 2],
        /// The TCP or UDP source port.
        pub source_port: [u8; 2],
        /// The TCP or UDP destination port.
        pub destination_port: [u8; 2],
        /// The IP protocol.
        pub protocol: u8,
        /// The IP traffic class.
        pub traffic_class: u8,
        /// Zero.
        pub reserved: [u8; 2],
    }
}

codes! {
    /// What becomes of a frame that a rule matches.
    pub enum FlowAction: u8 {
        /// It goes to the rule's channel.
        Channel = 0,
        /// It is dropped.
        Drop = 1,
        /// It goes to the channel that the rule's RSS context picks, plus the rule's channel.
        Rss = 2,
    }
}

layout! {
    /// Creates or replaces a flow rule. The object is its number, and the lowest match wins.
    pub struct SetFlowRule: 116 {
        /// The values to match.
        pub value: FlowFields,
        /// The bits of them that count.
        pub mask: FlowFields,
        /// A [`FlowAction`].
        pub action: u8,
        /// The channel.
        pub channel: u8,
        /// The RSS context.
        pub rss_context: u16,
    }
}

layout! {
    /// Removes a flow rule.
    pub struct ClearFlowRule: 0 {}
}
