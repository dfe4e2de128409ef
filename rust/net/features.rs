// SPDX-License-Identifier: GPL-2.0

//! Offload features.
//!
//! C header: `include/linux/netdev_features.h`

use crate::bindings;
use core::ops::BitOr;

/// A set of `NETIF_F_*` flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Features(pub(super) bindings::netdev_features_t);

impl Features {
    /// No offload at all.
    pub const NONE: Self = Self(0);
    /// Transmits from several buffers.
    pub const SCATTER_GATHER: Self = Self::bit(bindings::NETIF_F_SG_BIT);
    /// Reaches all of memory.
    pub const HIGH_DMA: Self = Self::bit(bindings::NETIF_F_HIGHDMA_BIT);
    /// Fills in a checksum at any offset.
    pub const TX_CHECKSUM: Self = Self::bit(bindings::NETIF_F_HW_CSUM_BIT);
    /// Checks or sums received frames.
    pub const RX_CHECKSUM: Self = Self::bit(bindings::NETIF_F_RXCSUM_BIT);
    /// Segments TCP over IPv4.
    pub const TSO4: Self = Self::bit(bindings::NETIF_F_TSO_BIT);
    /// Segments TCP over IPv6.
    pub const TSO6: Self = Self::bit(bindings::NETIF_F_TSO6_BIT);
    /// Segments UDP.
    pub const UDP_SEGMENTATION: Self = Self::bit(bindings::NETIF_F_GSO_UDP_L4_BIT);
    /// Segments TCP inside tunnels by repeating the outer headers unchanged, which the stack
    /// prepares for that (`GSO_PARTIAL`).
    pub const TUNNEL_TSO: Self =
        Self(bindings::NET_FEATURES_TUNNELS | 1 << bindings::NETIF_F_GSO_PARTIAL_BIT);
    /// Coalesces received TCP segments so that they can be segmented again.
    pub const HARDWARE_GRO: Self = Self::bit(bindings::NETIF_F_GRO_HW_BIT);
    /// Reports the flow hash of received frames.
    pub const RX_HASH: Self = Self::bit(bindings::NETIF_F_RXHASH_BIT);
    /// Steers flows by rule.
    pub const NTUPLE: Self = Self::bit(bindings::NETIF_F_NTUPLE_BIT);
    /// Inserts 802.1Q tags.
    pub const VLAN_INSERT: Self = Self::bit(bindings::NETIF_F_HW_VLAN_CTAG_TX_BIT);
    /// Strips 802.1Q tags.
    pub const VLAN_STRIP: Self = Self::bit(bindings::NETIF_F_HW_VLAN_CTAG_RX_BIT);
    /// Drops frames of VLANs that nobody asked for.
    pub const VLAN_FILTER: Self = Self::bit(bindings::NETIF_F_HW_VLAN_CTAG_FILTER_BIT);
    /// Every kind of segmentation.
    pub const SEGMENTATION: Self = Self(bindings::NET_FEATURES_GSO);
    /// Every kind of transmit checksum.
    pub const CHECKSUMS: Self = Self(bindings::NET_FEATURES_CSUM);

    const fn bit(number: u32) -> Self {
        Self(1 << number)
    }

    /// Whether all of `other` is in the set.
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// The set less `other`.
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOr for Features {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
